from jobworker_spark.backend import SparkBackend
from jobworker_spark.simulator import SparkSimulator

from jobworker.testing.conformance import BackendConformance


class TestSpark(BackendConformance):
    backend = SparkBackend
    simulator = SparkSimulator
    lacks_endings = ("timed_out",)
    reports_cause = False

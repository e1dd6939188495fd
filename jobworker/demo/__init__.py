"""Jobs through real worker and beat processes against the simulators, judged by the simulators' records."""

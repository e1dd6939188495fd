"""The protocol's messages, by their published field names, for protobuf's strict JSON parser."""

from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory, timestamp_pb2

Field = descriptor_pb2.FieldDescriptorProto
TIME = ".google.protobuf.Timestamp"
SCALARS = {"string": Field.TYPE_STRING, "bool": Field.TYPE_BOOL, "int32": Field.TYPE_INT32}
# JSON holds names only, so the numbers are not the published ones.
ENUMS = {
    "TaskState": "TASK_STATE_INVALID PENDING RUNNING RAN_INTERNAL_FAILURE COMPLETED TIMED_OUT KILLED "
    "EXPIRED CANCELED",
    "Reason": "INVALID PREEMPTED ERROR",
}
MESSAGES = {
    "SliceSpec": {"dimensions": ["string"]},
    "TaskSpec": {
        "id": "string",
        "tags": ["string"],
        "slices": ["SliceSpec"],
        "state": "TaskState",
        "bot_id": "string",
        "enqueued_time": TIME,
    },
    "NotifyTasksItem": {"time": TIME, "task": "TaskSpec"},
    "NotifyTasksRequest": {
        "scheduler_id": "string",
        "notifications": ["NotifyTasksItem"],
        "is_callback": "bool",
    },
    "NotifyTasksResponse": {},
    "IdleBot": {"bot_id": "string", "dimensions": ["string"]},
    "TaskAssignment": {"bot_id": "string", "task_id": "string", "slice_number": "int32"},
    "AssignTasksRequest": {"scheduler_id": "string", "idle_bots": ["IdleBot"], "time": TIME},
    "AssignTasksResponse": {"assignments": ["TaskAssignment"]},
    "Cancellation": {"bot_id": "string", "task_id": "string", "reason": "Reason", "extra_info": "string"},
    "GetCancellationsRequest": {"scheduler_id": "string"},
    "GetCancellationsResponse": {"cancellations": ["Cancellation"]},
    "GetCallbacksRequest": {"scheduler_id": "string"},
    "GetCallbacksResponse": {"task_ids": ["string"]},
}
METHODS = {
    "notify": "NotifyTasks",
    "assign": "AssignTasks",
    "cancellations": "GetCancellations",
    "callbacks": "GetCallbacks",
}


def build_pool():
    file = descriptor_pb2.FileDescriptorProto(
        name="plugin.proto",
        package="swarming.v1",
        syntax="proto3",
        dependency=[timestamp_pb2.DESCRIPTOR.name],
    )
    for name, values in ENUMS.items():
        file.enum_type.add(name=name, value=[{"name": v, "number": n} for n, v in enumerate(values.split())])
    for name, fields in MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, (field, shape) in enumerate(fields.items(), 1):
            kind, label = (
                (shape[0], "LABEL_REPEATED") if isinstance(shape, list) else (shape, "LABEL_OPTIONAL")
            )
            typed = {"type": SCALARS[kind]} if kind in SCALARS else {"type_name": kind}
            message.field.add(name=field, number=number, label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(file)
    return pool


POOL = build_pool()


def parse(name, text):
    message = message_factory.GetMessageClass(POOL.FindMessageTypeByName(f"swarming.v1.{name}"))
    return json_format.Parse(text, message())

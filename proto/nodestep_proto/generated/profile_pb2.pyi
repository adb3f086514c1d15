from nodestep_proto.generated import types_pb2 as _types_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class CountNodesRequest(_message.Message):
    __slots__ = ("session_id", "counter", "options")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    COUNTER_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    counter: str
    options: _types_pb2.TimingOptions
    def __init__(self, session_id: _Optional[str] = ..., counter: _Optional[str] = ..., options: _Optional[_Union[_types_pb2.TimingOptions, _Mapping]] = ...) -> None: ...

class CountNodesResponse(_message.Message):
    __slots__ = ("counter", "counts")
    COUNTER_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    counter: _types_pb2.Counter
    counts: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, counter: _Optional[_Union[_types_pb2.Counter, _Mapping]] = ..., counts: _Optional[_Iterable[int]] = ...) -> None: ...

class TimeGroupsRequest(_message.Message):
    __slots__ = ("session_id", "options")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    options: _types_pb2.TimingOptions
    def __init__(self, session_id: _Optional[str] = ..., options: _Optional[_Union[_types_pb2.TimingOptions, _Mapping]] = ...) -> None: ...

class TimeGroupsResponse(_message.Message):
    __slots__ = ("kernel", "nodes", "timing")
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    TIMING_FIELD_NUMBER: _ClassVar[int]
    kernel: str
    nodes: _containers.RepeatedScalarFieldContainer[int]
    timing: _types_pb2.Timing
    def __init__(self, kernel: _Optional[str] = ..., nodes: _Optional[_Iterable[int]] = ..., timing: _Optional[_Union[_types_pb2.Timing, _Mapping]] = ...) -> None: ...

class TimeYardstickRequest(_message.Message):
    __slots__ = ("threads",)
    THREADS_FIELD_NUMBER: _ClassVar[int]
    threads: int
    def __init__(self, threads: _Optional[int] = ...) -> None: ...

class TimeYardstickResponse(_message.Message):
    __slots__ = ("name", "median_seconds", "mean_seconds")
    NAME_FIELD_NUMBER: _ClassVar[int]
    MEDIAN_SECONDS_FIELD_NUMBER: _ClassVar[int]
    MEAN_SECONDS_FIELD_NUMBER: _ClassVar[int]
    name: str
    median_seconds: float
    mean_seconds: float
    def __init__(self, name: _Optional[str] = ..., median_seconds: _Optional[float] = ..., mean_seconds: _Optional[float] = ...) -> None: ...

from nodestep_proto.generated import types_pb2 as _types_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class FindingKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FINDING_KIND_UNSPECIFIED: _ClassVar[FindingKind]
    FINDING_KIND_STRAY_WRITE: _ClassVar[FindingKind]
    FINDING_KIND_UNWRITTEN_OUTPUT: _ClassVar[FindingKind]
    FINDING_KIND_UNINITIALIZED_SCRATCH: _ClassVar[FindingKind]
    FINDING_KIND_STRAY_READ: _ClassVar[FindingKind]
    FINDING_KIND_UNREPEATABLE: _ClassVar[FindingKind]
    FINDING_KIND_STACK_OVERFLOW: _ClassVar[FindingKind]
    FINDING_KIND_DAMAGED_WEIGHT: _ClassVar[FindingKind]
    FINDING_KIND_FAILURE: _ClassVar[FindingKind]
FINDING_KIND_UNSPECIFIED: FindingKind
FINDING_KIND_STRAY_WRITE: FindingKind
FINDING_KIND_UNWRITTEN_OUTPUT: FindingKind
FINDING_KIND_UNINITIALIZED_SCRATCH: FindingKind
FINDING_KIND_STRAY_READ: FindingKind
FINDING_KIND_UNREPEATABLE: FindingKind
FINDING_KIND_STACK_OVERFLOW: FindingKind
FINDING_KIND_DAMAGED_WEIGHT: FindingKind
FINDING_KIND_FAILURE: FindingKind

class TensorStatistics(_message.Message):
    __slots__ = ("count", "minimum", "maximum", "mean", "standard_deviation", "nans", "infinities", "zeros", "saturated")
    COUNT_FIELD_NUMBER: _ClassVar[int]
    MINIMUM_FIELD_NUMBER: _ClassVar[int]
    MAXIMUM_FIELD_NUMBER: _ClassVar[int]
    MEAN_FIELD_NUMBER: _ClassVar[int]
    STANDARD_DEVIATION_FIELD_NUMBER: _ClassVar[int]
    NANS_FIELD_NUMBER: _ClassVar[int]
    INFINITIES_FIELD_NUMBER: _ClassVar[int]
    ZEROS_FIELD_NUMBER: _ClassVar[int]
    SATURATED_FIELD_NUMBER: _ClassVar[int]
    count: int
    minimum: float
    maximum: float
    mean: float
    standard_deviation: float
    nans: int
    infinities: int
    zeros: int
    saturated: int
    def __init__(self, count: _Optional[int] = ..., minimum: _Optional[float] = ..., maximum: _Optional[float] = ..., mean: _Optional[float] = ..., standard_deviation: _Optional[float] = ..., nans: _Optional[int] = ..., infinities: _Optional[int] = ..., zeros: _Optional[int] = ..., saturated: _Optional[int] = ...) -> None: ...

class GetNodeStatisticsRequest(_message.Message):
    __slots__ = ("session_id", "node", "output")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    node: _types_pb2.Selector
    output: int
    def __init__(self, session_id: _Optional[str] = ..., node: _Optional[_Union[_types_pb2.Selector, _Mapping]] = ..., output: _Optional[int] = ...) -> None: ...

class GetNodeStatisticsResponse(_message.Message):
    __slots__ = ("statistics",)
    STATISTICS_FIELD_NUMBER: _ClassVar[int]
    statistics: TensorStatistics
    def __init__(self, statistics: _Optional[_Union[TensorStatistics, _Mapping]] = ...) -> None: ...

class Watchpoint(_message.Message):
    __slots__ = ("node", "non_finite", "minimum", "maximum", "saturation")
    NODE_FIELD_NUMBER: _ClassVar[int]
    NON_FINITE_FIELD_NUMBER: _ClassVar[int]
    MINIMUM_FIELD_NUMBER: _ClassVar[int]
    MAXIMUM_FIELD_NUMBER: _ClassVar[int]
    SATURATION_FIELD_NUMBER: _ClassVar[int]
    node: _types_pb2.Selector
    non_finite: bool
    minimum: float
    maximum: float
    saturation: float
    def __init__(self, node: _Optional[_Union[_types_pb2.Selector, _Mapping]] = ..., non_finite: bool = ..., minimum: _Optional[float] = ..., maximum: _Optional[float] = ..., saturation: _Optional[float] = ...) -> None: ...

class WatchRequest(_message.Message):
    __slots__ = ("session_id", "request_id", "watchpoints", "until", "resume")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    WATCHPOINTS_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    RESUME_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    request_id: int
    watchpoints: _containers.RepeatedCompositeFieldContainer[Watchpoint]
    until: _types_pb2.Selector
    resume: bool
    def __init__(self, session_id: _Optional[str] = ..., request_id: _Optional[int] = ..., watchpoints: _Optional[_Iterable[_Union[Watchpoint, _Mapping]]] = ..., until: _Optional[_Union[_types_pb2.Selector, _Mapping]] = ..., resume: bool = ...) -> None: ...

class WatchHit(_message.Message):
    __slots__ = ("node", "output", "watchpoint", "message", "statistics")
    NODE_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    WATCHPOINT_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    STATISTICS_FIELD_NUMBER: _ClassVar[int]
    node: int
    output: int
    watchpoint: int
    message: str
    statistics: TensorStatistics
    def __init__(self, node: _Optional[int] = ..., output: _Optional[int] = ..., watchpoint: _Optional[int] = ..., message: _Optional[str] = ..., statistics: _Optional[_Union[TensorStatistics, _Mapping]] = ...) -> None: ...

class WatchResponse(_message.Message):
    __slots__ = ("hit",)
    HIT_FIELD_NUMBER: _ClassVar[int]
    hit: WatchHit
    def __init__(self, hit: _Optional[_Union[WatchHit, _Mapping]] = ...) -> None: ...

class Finding(_message.Message):
    __slots__ = ("node", "kind", "message", "tensor", "reason", "past_scratch_bytes", "reads_first")
    NODE_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    PAST_SCRATCH_BYTES_FIELD_NUMBER: _ClassVar[int]
    READS_FIRST_FIELD_NUMBER: _ClassVar[int]
    node: int
    kind: FindingKind
    message: str
    tensor: int
    reason: str
    past_scratch_bytes: int
    reads_first: bool
    def __init__(self, node: _Optional[int] = ..., kind: _Optional[_Union[FindingKind, str]] = ..., message: _Optional[str] = ..., tensor: _Optional[int] = ..., reason: _Optional[str] = ..., past_scratch_bytes: _Optional[int] = ..., reads_first: bool = ...) -> None: ...

class CheckMemoryRequest(_message.Message):
    __slots__ = ("session_id",)
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    def __init__(self, session_id: _Optional[str] = ...) -> None: ...

class CheckMemoryResponse(_message.Message):
    __slots__ = ("node", "stack_bytes", "findings")
    NODE_FIELD_NUMBER: _ClassVar[int]
    STACK_BYTES_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    node: int
    stack_bytes: int
    findings: _containers.RepeatedCompositeFieldContainer[Finding]
    def __init__(self, node: _Optional[int] = ..., stack_bytes: _Optional[int] = ..., findings: _Optional[_Iterable[_Union[Finding, _Mapping]]] = ...) -> None: ...

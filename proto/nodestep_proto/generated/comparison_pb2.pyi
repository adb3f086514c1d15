from nodestep_proto.generated import types_pb2 as _types_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ExecuteExpectingRequest(_message.Message):
    __slots__ = ("session_id", "first_node", "last_node", "digests")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    FIRST_NODE_FIELD_NUMBER: _ClassVar[int]
    LAST_NODE_FIELD_NUMBER: _ClassVar[int]
    DIGESTS_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    first_node: int
    last_node: int
    digests: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, session_id: _Optional[str] = ..., first_node: _Optional[int] = ..., last_node: _Optional[int] = ..., digests: _Optional[_Iterable[int]] = ...) -> None: ...

class ExecuteExpectingResponse(_message.Message):
    __slots__ = ("differing_node",)
    DIFFERING_NODE_FIELD_NUMBER: _ClassVar[int]
    differing_node: int
    def __init__(self, differing_node: _Optional[int] = ...) -> None: ...

class DigestTensorsRequest(_message.Message):
    __slots__ = ("session_id", "tensors")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    tensors: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, session_id: _Optional[str] = ..., tensors: _Optional[_Iterable[int]] = ...) -> None: ...

class DigestTensorsResponse(_message.Message):
    __slots__ = ("digests",)
    DIGESTS_FIELD_NUMBER: _ClassVar[int]
    digests: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, digests: _Optional[_Iterable[int]] = ...) -> None: ...

class SetDiagnosingRequest(_message.Message):
    __slots__ = ("session_id", "diagnosing")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    DIAGNOSING_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    diagnosing: bool
    def __init__(self, session_id: _Optional[str] = ..., diagnosing: bool = ...) -> None: ...

class SetDiagnosingResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class FindDamagedWeightsRequest(_message.Message):
    __slots__ = ("session_id",)
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    def __init__(self, session_id: _Optional[str] = ...) -> None: ...

class DamagedWeight(_message.Message):
    __slots__ = ("description", "nodes")
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    description: str
    nodes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, description: _Optional[str] = ..., nodes: _Optional[_Iterable[int]] = ...) -> None: ...

class FindDamagedWeightsResponse(_message.Message):
    __slots__ = ("weights",)
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    weights: _containers.RepeatedCompositeFieldContainer[DamagedWeight]
    def __init__(self, weights: _Optional[_Iterable[_Union[DamagedWeight, _Mapping]]] = ...) -> None: ...

class JudgeNodeRequest(_message.Message):
    __slots__ = ("session_id", "node", "inputs", "found", "expected", "reads_session", "adopts", "shares_kernel", "target_may_quantize", "resets_state", "exact", "tolerance", "steps", "starting_state")
    class InputsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: _types_pb2.Tensor
        def __init__(self, key: _Optional[int] = ..., value: _Optional[_Union[_types_pb2.Tensor, _Mapping]] = ...) -> None: ...
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    FOUND_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_FIELD_NUMBER: _ClassVar[int]
    READS_SESSION_FIELD_NUMBER: _ClassVar[int]
    ADOPTS_FIELD_NUMBER: _ClassVar[int]
    SHARES_KERNEL_FIELD_NUMBER: _ClassVar[int]
    TARGET_MAY_QUANTIZE_FIELD_NUMBER: _ClassVar[int]
    RESETS_STATE_FIELD_NUMBER: _ClassVar[int]
    EXACT_FIELD_NUMBER: _ClassVar[int]
    TOLERANCE_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    STARTING_STATE_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    node: int
    inputs: _containers.MessageMap[int, _types_pb2.Tensor]
    found: _containers.RepeatedCompositeFieldContainer[_types_pb2.Tensor]
    expected: _containers.RepeatedCompositeFieldContainer[_types_pb2.Tensor]
    reads_session: bool
    adopts: _containers.RepeatedScalarFieldContainer[int]
    shares_kernel: bool
    target_may_quantize: bool
    resets_state: bool
    exact: bool
    tolerance: float
    steps: int
    starting_state: _containers.RepeatedCompositeFieldContainer[_types_pb2.Tensor]
    def __init__(self, session_id: _Optional[str] = ..., node: _Optional[int] = ..., inputs: _Optional[_Mapping[int, _types_pb2.Tensor]] = ..., found: _Optional[_Iterable[_Union[_types_pb2.Tensor, _Mapping]]] = ..., expected: _Optional[_Iterable[_Union[_types_pb2.Tensor, _Mapping]]] = ..., reads_session: bool = ..., adopts: _Optional[_Iterable[int]] = ..., shares_kernel: bool = ..., target_may_quantize: bool = ..., resets_state: bool = ..., exact: bool = ..., tolerance: _Optional[float] = ..., steps: _Optional[int] = ..., starting_state: _Optional[_Iterable[_Union[_types_pb2.Tensor, _Mapping]]] = ...) -> None: ...

class OutputRuling(_message.Message):
    __slots__ = ("wrong_mask", "other_wrong_mask", "right", "is_exact", "allowed")
    WRONG_MASK_FIELD_NUMBER: _ClassVar[int]
    OTHER_WRONG_MASK_FIELD_NUMBER: _ClassVar[int]
    RIGHT_FIELD_NUMBER: _ClassVar[int]
    IS_EXACT_FIELD_NUMBER: _ClassVar[int]
    ALLOWED_FIELD_NUMBER: _ClassVar[int]
    wrong_mask: bytes
    other_wrong_mask: bytes
    right: bytes
    is_exact: bool
    allowed: str
    def __init__(self, wrong_mask: _Optional[bytes] = ..., other_wrong_mask: _Optional[bytes] = ..., right: _Optional[bytes] = ..., is_exact: bool = ..., allowed: _Optional[str] = ...) -> None: ...

class JudgeNodeResponse(_message.Message):
    __slots__ = ("outputs", "undecided")
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    UNDECIDED_FIELD_NUMBER: _ClassVar[int]
    outputs: _containers.RepeatedCompositeFieldContainer[OutputRuling]
    undecided: str
    def __init__(self, outputs: _Optional[_Iterable[_Union[OutputRuling, _Mapping]]] = ..., undecided: _Optional[str] = ...) -> None: ...

class ExecuteTimedRequest(_message.Message):
    __slots__ = ("session_id",)
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    def __init__(self, session_id: _Optional[str] = ...) -> None: ...

class ExecuteTimedResponse(_message.Message):
    __slots__ = ("timing",)
    TIMING_FIELD_NUMBER: _ClassVar[int]
    timing: _types_pb2.Timing
    def __init__(self, timing: _Optional[_Union[_types_pb2.Timing, _Mapping]] = ...) -> None: ...

class ExportNodeRequest(_message.Message):
    __slots__ = ("session_id", "node")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    node: int
    def __init__(self, session_id: _Optional[str] = ..., node: _Optional[int] = ...) -> None: ...

class ExportNodeResponse(_message.Message):
    __slots__ = ("path", "data")
    PATH_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    path: str
    data: bytes
    def __init__(self, path: _Optional[str] = ..., data: _Optional[bytes] = ...) -> None: ...

class CheckAsShippedRequest(_message.Message):
    __slots__ = ("session_id", "exact", "tolerance", "steps")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    EXACT_FIELD_NUMBER: _ClassVar[int]
    TOLERANCE_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    exact: bool
    tolerance: float
    steps: int
    def __init__(self, session_id: _Optional[str] = ..., exact: bool = ..., tolerance: _Optional[float] = ..., steps: _Optional[int] = ...) -> None: ...

class ShippedDifference(_message.Message):
    __slots__ = ("nodes", "fault")
    NODES_FIELD_NUMBER: _ClassVar[int]
    FAULT_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedScalarFieldContainer[int]
    fault: str
    def __init__(self, nodes: _Optional[_Iterable[int]] = ..., fault: _Optional[str] = ...) -> None: ...

class CheckAsShippedResponse(_message.Message):
    __slots__ = ("differences",)
    DIFFERENCES_FIELD_NUMBER: _ClassVar[int]
    differences: _containers.RepeatedCompositeFieldContainer[ShippedDifference]
    def __init__(self, differences: _Optional[_Iterable[_Union[ShippedDifference, _Mapping]]] = ...) -> None: ...

from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RunSamplesRequest(_message.Message):
    __slots__ = ("data", "session_id", "carries_state", "carried", "timed", "count")
    class CarriedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: int
        def __init__(self, key: _Optional[int] = ..., value: _Optional[int] = ...) -> None: ...
    DATA_FIELD_NUMBER: _ClassVar[int]
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    CARRIES_STATE_FIELD_NUMBER: _ClassVar[int]
    CARRIED_FIELD_NUMBER: _ClassVar[int]
    TIMED_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    session_id: str
    carries_state: bool
    carried: _containers.ScalarMap[int, int]
    timed: bool
    count: int
    def __init__(self, data: _Optional[bytes] = ..., session_id: _Optional[str] = ..., carries_state: bool = ..., carried: _Optional[_Mapping[int, int]] = ..., timed: bool = ..., count: _Optional[int] = ...) -> None: ...

class RunSamplesResponse(_message.Message):
    __slots__ = ("count", "outputs", "seconds")
    COUNT_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    count: int
    outputs: _containers.RepeatedScalarFieldContainer[bytes]
    seconds: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, count: _Optional[int] = ..., outputs: _Optional[_Iterable[bytes]] = ..., seconds: _Optional[_Iterable[float]] = ...) -> None: ...

class Grid(_message.Message):
    __slots__ = ("scales", "zero_points", "least", "greatest", "per_channel")
    SCALES_FIELD_NUMBER: _ClassVar[int]
    ZERO_POINTS_FIELD_NUMBER: _ClassVar[int]
    LEAST_FIELD_NUMBER: _ClassVar[int]
    GREATEST_FIELD_NUMBER: _ClassVar[int]
    PER_CHANNEL_FIELD_NUMBER: _ClassVar[int]
    scales: _containers.RepeatedScalarFieldContainer[float]
    zero_points: _containers.RepeatedScalarFieldContainer[int]
    least: int
    greatest: int
    per_channel: bool
    def __init__(self, scales: _Optional[_Iterable[float]] = ..., zero_points: _Optional[_Iterable[int]] = ..., least: _Optional[int] = ..., greatest: _Optional[int] = ..., per_channel: bool = ...) -> None: ...

class Roundings(_message.Message):
    __slots__ = ("tensors", "weights")
    class TensorsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: Grid
        def __init__(self, key: _Optional[int] = ..., value: _Optional[_Union[Grid, _Mapping]] = ...) -> None: ...
    class WeightsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: Grid
        def __init__(self, key: _Optional[int] = ..., value: _Optional[_Union[Grid, _Mapping]] = ...) -> None: ...
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    tensors: _containers.MessageMap[int, Grid]
    weights: _containers.MessageMap[int, Grid]
    def __init__(self, tensors: _Optional[_Mapping[int, Grid]] = ..., weights: _Optional[_Mapping[int, Grid]] = ...) -> None: ...

class Variant(_message.Message):
    __slots__ = ("changes", "alone", "observed")
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    ALONE_FIELD_NUMBER: _ClassVar[int]
    OBSERVED_FIELD_NUMBER: _ClassVar[int]
    changes: Roundings
    alone: bool
    observed: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, changes: _Optional[_Union[Roundings, _Mapping]] = ..., alone: bool = ..., observed: _Optional[_Iterable[int]] = ...) -> None: ...

class SimulateRoundingRequest(_message.Message):
    __slots__ = ("session_id", "roundings", "variants")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    ROUNDINGS_FIELD_NUMBER: _ClassVar[int]
    VARIANTS_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    roundings: Roundings
    variants: _containers.RepeatedCompositeFieldContainer[Variant]
    def __init__(self, session_id: _Optional[str] = ..., roundings: _Optional[_Union[Roundings, _Mapping]] = ..., variants: _Optional[_Iterable[_Union[Variant, _Mapping]]] = ...) -> None: ...

class SimulateRoundingResponse(_message.Message):
    __slots__ = ("signals", "noises", "fixed_ranges", "problem")
    SIGNALS_FIELD_NUMBER: _ClassVar[int]
    NOISES_FIELD_NUMBER: _ClassVar[int]
    FIXED_RANGES_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    signals: _containers.RepeatedScalarFieldContainer[float]
    noises: _containers.RepeatedScalarFieldContainer[float]
    fixed_ranges: _containers.RepeatedScalarFieldContainer[int]
    problem: str
    def __init__(self, signals: _Optional[_Iterable[float]] = ..., noises: _Optional[_Iterable[float]] = ..., fixed_ranges: _Optional[_Iterable[int]] = ..., problem: _Optional[str] = ...) -> None: ...

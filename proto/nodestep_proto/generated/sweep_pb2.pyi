from nodestep_proto.generated import types_pb2 as _types_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class SweepSettings(_message.Message):
    __slots__ = ("options", "ops", "seed")
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    OPS_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    options: _types_pb2.ModelOptions
    ops: _containers.RepeatedScalarFieldContainer[str]
    seed: int
    def __init__(self, options: _Optional[_Union[_types_pb2.ModelOptions, _Mapping]] = ..., ops: _Optional[_Iterable[str]] = ..., seed: _Optional[int] = ...) -> None: ...

class PlanSweepRequest(_message.Message):
    __slots__ = ("settings", "random_cases")
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    RANDOM_CASES_FIELD_NUMBER: _ClassVar[int]
    settings: SweepSettings
    random_cases: int
    def __init__(self, settings: _Optional[_Union[SweepSettings, _Mapping]] = ..., random_cases: _Optional[int] = ...) -> None: ...

class PlanSweepResponse(_message.Message):
    __slots__ = ("subjects",)
    SUBJECTS_FIELD_NUMBER: _ClassVar[int]
    subjects: _containers.RepeatedCompositeFieldContainer[SweepSubject]
    def __init__(self, subjects: _Optional[_Iterable[_Union[SweepSubject, _Mapping]]] = ...) -> None: ...

class SweepSubject(_message.Message):
    __slots__ = ("kernel", "op", "choices", "cases", "problem", "format")
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    CHOICES_FIELD_NUMBER: _ClassVar[int]
    CASES_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    kernel: str
    op: str
    choices: _containers.RepeatedCompositeFieldContainer[SweepChoice]
    cases: _containers.RepeatedCompositeFieldContainer[SweepCase]
    problem: str
    format: str
    def __init__(self, kernel: _Optional[str] = ..., op: _Optional[str] = ..., choices: _Optional[_Iterable[_Union[SweepChoice, _Mapping]]] = ..., cases: _Optional[_Iterable[_Union[SweepCase, _Mapping]]] = ..., problem: _Optional[str] = ..., format: _Optional[str] = ...) -> None: ...

class SweepChoice(_message.Message):
    __slots__ = ("name", "values", "is_ordered")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    IS_ORDERED_FIELD_NUMBER: _ClassVar[int]
    name: str
    values: _containers.RepeatedScalarFieldContainer[str]
    is_ordered: bool
    def __init__(self, name: _Optional[str] = ..., values: _Optional[_Iterable[str]] = ..., is_ordered: bool = ...) -> None: ...

class SweepCase(_message.Message):
    __slots__ = ("picks",)
    PICKS_FIELD_NUMBER: _ClassVar[int]
    picks: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, picks: _Optional[_Iterable[int]] = ...) -> None: ...

class GenerateNodesRequest(_message.Message):
    __slots__ = ("settings", "kernel", "op", "cases")
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    CASES_FIELD_NUMBER: _ClassVar[int]
    settings: SweepSettings
    kernel: str
    op: str
    cases: _containers.RepeatedCompositeFieldContainer[SweepCase]
    def __init__(self, settings: _Optional[_Union[SweepSettings, _Mapping]] = ..., kernel: _Optional[str] = ..., op: _Optional[str] = ..., cases: _Optional[_Iterable[_Union[SweepCase, _Mapping]]] = ...) -> None: ...

class GenerateNodesResponse(_message.Message):
    __slots__ = ("model", "taken", "considered")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    TAKEN_FIELD_NUMBER: _ClassVar[int]
    CONSIDERED_FIELD_NUMBER: _ClassVar[int]
    model: bytes
    taken: _containers.RepeatedScalarFieldContainer[int]
    considered: int
    def __init__(self, model: _Optional[bytes] = ..., taken: _Optional[_Iterable[int]] = ..., considered: _Optional[int] = ...) -> None: ...

"""What all boards share: the image is either in their flash or uploaded to their RAM."""

from __future__ import annotations

import dataclasses
import struct
import zlib
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from nodestep_proto.errors import LimitError, ModelError, TargetError, UsageError
from nodestep_server.backends.base import TargetSettings
from nodestep_server.backends.native.agent import Agent, Greeting, Refused
from nodestep_server.backends.native.constant_names import describe_constant
from nodestep_server.backends.native.link.channel import LinkChannel
from nodestep_server.backends.native.outdated import outdated_constants
from nodestep_server.backends.native.targets.base import Hold
from nodestep_server.c_runtime import ffi, lib, unpack
from nodestep_server.compiler import Program
from nodestep_server.compiler.image_reader import ImageTables, read_tables
from nodestep_server.compiler.packing import align_up
from nodestep_server.events import Events
from nodestep_server.firmware.contents import model_tag, native_digest
from nodestep_server.limits import require_room
from nodestep_server.model.options import ModelOptions

_REFLASH = "Flash it with this model (--model), or with generic firmware (--arena)"


class BoardHold(Hold):
    def __init__(
        self, name: str, settings: TargetSettings, options: ModelOptions, events: Events
    ) -> None:
        if options.threads != 1:
            raise UsageError(f"{name} has one thread, so it cannot use {options.threads}")
        self.name, self.settings, self.options, self.events = name, settings, options, events
        self.node_timeout_s = options.node_timeout_s or settings.node_timeout_s
        self.abandoned: Callable[[], bool] = lambda: False
        self._was_loaded = False
        self._flashed: ImageTables | None = None
        self._outdated = ""

    @abstractmethod
    def connect(self, program: Program | None) -> LinkChannel:
        """A fresh channel. A board that is built to order gets `program` linked in."""

    def greet(self, program: Program | None = None) -> tuple[Agent, Greeting]:
        agent = Agent(self.connect(program))
        agent.abandoned = lambda: self.abandoned()
        greeting = agent.greet()
        self.info = agent.describe(self.name, greeting)
        return agent, greeting

    def load(self, program: Program) -> tuple[Agent, Program]:
        require_room(program.tables.header.arena_bytes, self.settings.arena_bytes)
        agent, greeting = self.greet(program)
        held = _held_header(greeting)
        self.read_flash(agent, greeting, program)
        if not self._flashed and "native" in self.info.facts:
            self._require_same_sources(program)
        if self._flashed:
            program = self.as_flashed(program, self.options)
            self._require_same_sources(program)
            if damage := _damage(agent, program):
                self.damage = f"the board's flash has damage to {damage}. Flash it again"
            elif self._outdated:
                self.damage = (
                    f"the firmware was built by a release that worked out other values for "
                    f"{self._outdated}. Rebuild it with this one, and flash it"
                )
        elif not (held and self._is_intact(agent, held[0], program)):
            self._upload(agent, greeting, program)
        self._was_loaded = True
        return agent, program

    def _require_same_sources(self, program: Program) -> None:
        built_from = self.info.facts.get("native")
        if self.options.kernel_files and built_from != native_digest(program.graph.native):
            raise ModelError(
                "the board's kernels were built from other sources or flags than those given "
                "here, counting their headers. Build and flash the firmware again, or leave "
                "--kernels out"
            )

    def _is_intact(self, agent: Agent, held: Any, program: Program) -> bool:
        if not _is_same_image(held, program.tables.header):
            return False
        try:
            damage = _damage(agent, program)
        except Refused:
            damage = "its tables"
        if damage:
            self.events.notice(
                f"the board's copy of the model has damage to {damage}; replacing it"
            )
        return not damage

    def _upload(self, agent: Agent, greeting: Greeting, program: Program) -> None:
        header = program.tables.header
        if len(program.image) != header.image_bytes:
            raise TargetError("the board's firmware no longer has the model: open a new session")
        if missing := sorted(set(program.tables.kernels) - set(self.info.kernels)):
            raise ModelError(
                f"the board's firmware lacks the kernels {', '.join(missing)}. Build it again with "
                "any --kernels of your own, and with --model for a TVM model's"
            )
        if header.version > greeting.image_version:
            raise ModelError("the board's firmware is too old for this model: build it again")
        needed = align_up(header.image_bytes, header.arena_alignment) + header.arena_bytes
        if needed > greeting.memory_bytes:
            raise LimitError(
                f"the model needs {needed:,} bytes ({header.image_bytes:,} for its image and "
                f"{header.arena_bytes:,} for its arena), the target has {greeting.memory_bytes:,}. "
                "Raise the firmware's --arena, or link the model into flash with --model"
            )
        alignment = max(header.image_alignment, header.arena_alignment)
        if alignment > greeting.memory_alignment:
            raise TargetError(
                f"the model needs memory aligned to {alignment} bytes, and the board's is aligned "
                f"to {greeting.memory_alignment}"
            )
        agent.write(
            lib.NS_COMMAND_UPLOAD,
            data=program.image,
            progress=lambda done, total: self.events.progress("uploading the model", done, total),
        )
        if damage := _damage(agent, program):
            self.damage = f"the upload left damage to {damage}. Check the board's RAM"

    def read_flash(self, agent: Agent, greeting: Greeting, program: Program) -> None:
        """Learns the plan of the flashed image, which another release may have made."""
        if lib.NS_COMMAND_SELECT_MODEL in greeting.opcodes:
            greeting = self._select(agent, program)
        held = _held_header(greeting)
        if not (held and greeting.image_is_linked):
            self._flashed = None
            return
        if _is_same_image(held[0], program.tables.header):
            self._flashed = program.tables
            return
        if self._was_loaded:
            raise TargetError("the board has been flashed with another image: open a new session")
        header = held[0]
        _require_same_model(header, program)
        if header.version > lib.NS_IMAGE_VERSION:
            raise ModelError("the board's image is from a later release: upgrade nodestep")
        data = agent.read(lib.NS_SPACE_IMAGE, 0, 0, header.tables_bytes)
        if zlib.crc32(data[ffi.offsetof("ns_image_header", "tables_bytes") :]) != header.tables_crc:
            raise TargetError("the image in the board's flash is damaged. Flash it again")
        self._flashed = read_tables(data)
        outdated = outdated_constants(agent, self._flashed, program)
        self._outdated = ", ".join(describe_constant(program, each) for each in outdated)

    def _select(self, agent: Agent, program: Program) -> Greeting:
        """Turns the agent of a firmware with several models to this one."""
        models = self.info.facts["models"].split()
        tags = [each.rpartition(":")[2] for each in models]
        if (tag := model_tag(program)) not in tags:
            raise ModelError(
                f"the board has other models in its flash ({', '.join(models)}), not "
                f"{program.name} ({tag}). {_REFLASH}"
            )
        agent.call(lib.NS_COMMAND_SELECT_MODEL, tags.index(tag))
        greeting = agent.greet()
        self.info = agent.describe(self.name, greeting)
        return greeting

    def as_flashed(self, program: Program, options: ModelOptions) -> Program:
        """The program with the plan that `read_flash` found, if it found one."""
        tables = self._flashed
        if tables is None or _is_same_image(tables.header, program.tables.header):
            return program
        _require_same_model(tables.header, program)
        if not _fits_graph(tables, program):
            raise ModelError(
                f"the board has {program.name} with other shapes or another signature. {_REFLASH}"
            )
        _require_chosen_kernels(tables, program, options)
        # The constants stay on the board: nothing on the host reads them from the image.
        return dataclasses.replace(program, image=tables.data, tables=tables)


def _require_same_model(held: Any, program: Program) -> None:
    ours = program.tables.header
    if bytes(held.model_digest) != bytes(ours.model_digest):
        raise ModelError(
            f"the board has another model in its flash (SHA-256 {_short_digest(held)}), not "
            f"{program.name} ({_short_digest(ours)}). {_REFLASH}"
        )


def _held_header(greeting: Greeting) -> Any:
    """An array of one, which keeps its memory alive, or None."""
    return greeting.image_header and unpack("ns_image_header", greeting.image_header)


def _require_chosen_kernels(flashed: ImageTables, program: Program, options: ModelOptions) -> None:
    for node in range(len(program.graph.nodes)):
        wanted, found = program.tables.kernel_of(node), flashed.kernel_of(node)
        # A set of kernels applies only to the nodes that the user's own leave.
        set_applies = options.kernel_set and not found.startswith("user/")
        if wanted != found and (set_applies or wanted.startswith("user/")):
            raise ModelError(
                f"the board's flash runs {program.graph.label(node)} with {found}, not "
                f"{wanted}. Build the firmware with the same --kernels, or leave them out here",
                node,
            )


def _is_same_image(held: Any, ours: Any) -> bool:
    return bytes(ffi.buffer(ffi.addressof(held))) == bytes(ffi.buffer(ffi.addressof(ours)))


def _short_digest(header: Any) -> str:
    return bytes(header.model_digest).hex()[:12]


def _fits_graph(tables: ImageTables, program: Program) -> bool:
    def outline(of: ImageTables) -> list[object]:
        header, tensors = of.header, of.tensors
        ports = [of.words(each.offset, each.count) for each in (header.inputs, header.outputs)]
        outputs = [
            of.operands_of(node)[of.nodes[node].input_count :] for node in range(header.step_count)
        ]
        return [
            [(id, tensors[id].dtype, of.words(tensors[id].shape, tensors[id].rank)) for id in ids]
            for ids in [*ports, *outputs]
        ]

    return outline(tables) == outline(program.tables)


def _damage(agent: Agent, program: Program) -> str:
    """Names the constants that do not match their checksums."""
    agent.call(lib.NS_COMMAND_OPEN)
    digests = [
        struct.unpack_from("<iI", body)
        for kind, body in agent.call(lib.NS_COMMAND_DIGEST_CONSTANTS)
        if kind == lib.NS_RECORD_DIGEST
    ]
    records = program.tables.tensors
    return ", ".join(
        describe_constant(program, id) for id, crc in digests if records[id].crc != crc
    )

"""An AMD GPU code object that can be edited one instruction at a time, through LLVM's assembler."""

import re
import struct
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

NOP = struct.pack("<I", 0xBF800000)
PAGE = 0x1000
SEGMENT = struct.Struct("<IIQQQQQQ")  # type, flags, offset, address, physical address, size, size in memory, alignment
SECTION = struct.Struct("<IIQQQQIIQQ")  # name, type, flags, address, offset, size, link, info, alignment, entry size
SYMBOL = struct.Struct("<IBBHQQ")  # name, info, other, section, value, size
EXECUTABLE = 4
SYMBOL_TABLES = (2, 11)


class EncodingError(ValueError):
    """The text is no instruction, or does not fit the place of the one that it replaces."""


@dataclass(frozen=True)
class Instruction:
    address: int
    text: str
    """As the assembler reads it: a branch has its distance in words, not a label."""
    encoding: bytes

    @property
    def opcode(self) -> str:
        return self.text.split()[0]

    @property
    def target(self) -> int | None:
        if not self.opcode.startswith(("s_branch", "s_cbranch")):
            return None
        return self.address + 4 + 4 * int.from_bytes(self.encoding[:2], "little", signed=True)


def disassemble(path: Path) -> list[Instruction]:
    listing = subprocess.run(["llvm-objdump-22", "-d", path], capture_output=True, text=True, check=True).stdout
    instructions = []
    for text, address, words in re.findall(r"^\t([^/\n]+)// (\w+):((?: [0-9A-F]{8})+)", listing, re.MULTILINE):
        encoding = b"".join(bytes.fromhex(word)[::-1] for word in words.split())
        if text.startswith(("s_branch", "s_cbranch")):
            text = f"{text.split()[0]} {int.from_bytes(encoding[:2], 'little', signed=True)}"
        instructions.append(Instruction(int(address, 16), text.strip(), encoding))
    return instructions


def assemble(lines: Sequence[str], arch: str) -> list[bytes]:
    command = ["llvm-mc-22", "-triple=amdgcn-amd-amdhsa", f"-mcpu={arch}", "--show-encoding"]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True, check=False)
    encodings = re.findall(r"encoding: \[(.*)\]", done.stdout)
    if done.returncode or len(encodings) != len(lines):
        raise EncodingError(done.stderr)
    return [bytes(int(byte, 16) for byte in encoding.split(",")) for encoding in encodings]


class CodeObject:
    """Each edit returns the bytes of a new file."""

    def __init__(self, path: Path, arch: str) -> None:
        self.arch = arch
        self.image = path.read_bytes()
        self.instructions = disassemble(path)
        self._segments_at, self._sections_at = struct.unpack_from("<QQ", self.image, 32)
        segments, sections = struct.unpack_from("<H2xH", self.image, 56)
        self._segments = [
            SEGMENT.unpack_from(self.image, self._segments_at + SEGMENT.size * i) for i in range(segments)
        ]
        self._sections = [
            SECTION.unpack_from(self.image, self._sections_at + SECTION.size * i) for i in range(sections)
        ]
        [self._text] = [index for index, section in enumerate(self._sections) if section[2] & EXECUTABLE]
        self._text_address, self._text_offset, self._text_size = self._sections[self._text][3:6]

    def _offset(self, address: int) -> int:
        return int(address - self._text_address + self._text_offset)

    def replaced(self, texts: Mapping[Instruction, str]) -> bytes:
        """No address moves: `s_nop` fills up what a shorter encoding leaves."""
        image = bytearray(self.image)
        for (old, text), new in zip(texts.items(), assemble(list(texts.values()), self.arch), strict=True):
            spare = len(old.encoding) - len(new)
            if spare < 0:
                raise EncodingError(f"{old.address:#x}: `{text}` is longer than `{old.text}`")
            start = self._offset(old.address)
            image[start : start + len(old.encoding)] = new + NOP * (spare // 4)
        return bytes(image)

    def reachable(self) -> list[Instruction]:
        """Without the padding after the last instruction."""
        return self.instructions[: 1 + max(i for i, each in enumerate(self.instructions) if each.opcode != "s_nop")]

    def _retargeted(self, moved: Callable[[int], int]) -> bytearray:
        """The image with its branches and symbols made ready for code that moves so."""
        if any(each.opcode == "s_getpc_b64" for each in self.instructions):
            raise EncodingError("the kernel reads its own address, so its code cannot move")
        image = bytearray(self.image)
        for branch in self.instructions:
            if branch.target is not None:
                words = (moved(branch.target) - moved(branch.address)) // 4 - 1
                struct.pack_into("<h", image, self._offset(branch.address), words)
        for table in self._sections:
            for at in range(table[4], table[4] + table[5], SYMBOL.size) if table[1] in SYMBOL_TABLES else ():
                *head, section, value, size = SYMBOL.unpack_from(image, at)
                if section == self._text:
                    SYMBOL.pack_into(image, at, *head, section, moved(value), moved(value + size) - moved(value))
        return image

    def without(self, instruction: Instruction) -> bytes:
        """Later code moves up, and `s_nop` fills the end."""
        size = len(instruction.encoding)
        image = self._retargeted(lambda address: address - size * (address > instruction.address))
        start, end = self._offset(instruction.address), self._text_offset + self._text_size
        return bytes(image[:start] + image[start + size : end] + NOP * (size // 4) + image[end:])

    def with_nop_after(self, instruction: Instruction) -> bytes:
        """Later code moves by a word."""
        place = instruction.address + len(instruction.encoding)
        image = self._retargeted(lambda address: address + len(NOP) * (address >= place))

        # What follows the code moves by a whole page in the file, so that it can keep its address.
        end = self._text_offset + self._text_size
        for index, (kind, flags, offset, address, physical, size, memory, alignment) in enumerate(self._segments):
            growth = len(NOP) * (offset <= self._text_offset < offset + size)
            segment = (kind, flags, offset + PAGE * (offset >= end), address, physical, size + growth, memory + growth)
            SEGMENT.pack_into(image, self._segments_at + SEGMENT.size * index, *segment, alignment)
        for index, (name, kind, flags, address, offset, size, *rest) in enumerate(self._sections):
            extent = (offset + PAGE * (offset >= end), size + len(NOP) * (index == self._text))
            SECTION.pack_into(
                image, self._sections_at + SECTION.size * index, name, kind, flags, address, *extent, *rest
            )
        struct.pack_into("<Q", image, 40, self._sections_at + PAGE * (self._sections_at >= end))
        start = self._offset(place)
        return bytes(image[:start] + NOP + image[start:end] + bytes(PAGE - len(NOP)) + image[end:])

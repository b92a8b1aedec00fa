"""Writes a loop of vector instructions as x86-64 machine code, with AVX2's sixteen registers.

The code is a C function of an array of lanes' addresses and the length of a row in bytes.
"""

import struct
from collections.abc import Sequence

from .arithmetic import Instruction

_VECTOR = 32  # bytes
_ZERO = 15  # the register that holds zeros
_BYTES_AHEAD = 3072
_OPCODES = {"add": 0x58, "mul": 0x59, "sub": 0x5C, "div": 0x5E, "and": 0x54, "xor": 0x57}


class _Body:
    """One turn of the loop. rdi has the array, rcx the place in the row, and rax the lane at hand.

    Several vectors take each instruction in turn, so that none waits for its last result. With no vectors, the turn
    is for a single element.
    """

    def __init__(self, itemsize: int, vectors: int) -> None:
        self.code, self.idle = bytearray(), list(range(_ZERO))
        self.is_double, self.vectors = itemsize == 8, vectors

    def emit(self, opcode: int, register: int, first: int, second: int | bytes, prefix: int, table: int = 1) -> None:
        """An instruction with the three-byte VEX prefix. `second` is a register, or the bytes that address memory."""
        high, address = (second >> 3, bytes([0xC0 | second & 7])) if isinstance(second, int) else (0, second)
        extensions = ~(register >> 3 << 7 | high << 5) & 0xE0 | table
        operand = (~first & 15) << 3 | (prefix < 2) << 2 | prefix
        self.code += bytes([0xC4, extensions, operand, opcode, address[0] | (register & 7) << 3]) + address[1:]

    def point_at(self, lane: int) -> None:
        self.code += b"\x48\x8b\x87" + struct.pack("<i", 8 * lane)  # mov rax, [rdi + 8 lane]

    def spread(self, address: bytes) -> int:
        self.emit(0x18 + self.is_double, register := self.idle.pop(), 0, address, 1, table=2)
        return register

    def broadcast(self, lane: int) -> int:
        self.point_at(lane)
        return self.spread(b"\x00")  # [rax]

    def load(self, copy: int) -> int:
        if not self.vectors:
            return self.spread(_in_row(0))
        self.emit(0x10, register := self.idle.pop(), 0, _in_row(copy), 0)
        return register

    def store(self, register: int, copy: int) -> None:
        self.emit(0x11, register, 0, _in_row(copy), 0 if self.vectors else 2 + self.is_double)

    def prefetch(self) -> None:
        for start in range(0, self.vectors * _VECTOR, 64):
            self.code += b"\x0f\x18\x8c\x08" + struct.pack("<i", _BYTES_AHEAD + start)  # prefetcht0 [rax + rcx + ...]

    def compute(self, name: str, first: int, second: int, freed: set[int]) -> int:
        if name == "chain":
            self.emit(0xC2, mask := self.idle.pop(), first, _ZERO, self.is_double)
            self.code.append(4)  # not equal, or unordered
            product = self.compute("mul", first, second, freed)
            return self.compute("and", product, mask, {product, mask})
        self.idle += sorted(freed)
        self.emit(_OPCODES[name], register := self.idle.pop(), first, second, self.is_double)
        return register


def _in_row(copy: int) -> bytes:
    return bytes([0x44, 0x08, copy * _VECTOR])  # [rax + rcx + ...]


def _turn(instructions: Sequence[Instruction], itemsize: int, vectors: int) -> bytes | None:
    """None if the registers do not suffice. A broadcast is repeated for each use, and so holds none for long."""
    body, copies = _Body(itemsize, vectors), range(vectors or 1)
    last_use = {value: number for number, each in enumerate(instructions) for value in each.arguments}
    registers: dict[int, list[int]] = {}
    try:
        for number, (name, arguments, lane) in enumerate(instructions):
            values = dict.fromkeys(arguments)
            shared = {each: body.broadcast(instructions[each].lane) for each in values if each not in registers}
            operands = [[shared[each] if each in shared else registers[each][i] for each in arguments] for i in copies]
            ending = [each for each in values if each in registers and last_use[each] == number]
            freed = [{registers[each][i] for each in ending} for i in copies]
            if name in ("load", "store", "prefetch"):
                body.point_at(lane)
            if name == "load":
                registers[number] = [body.load(i) for i in copies]
            elif name == "store":
                for i in copies:
                    body.store(operands[i][0], i)
                    body.idle += freed[i]
            elif name == "prefetch":
                body.prefetch()
            elif name != "broadcast":
                registers[number] = [body.compute(name, operands[i][0], operands[i][1], freed[i]) for i in copies]
            body.idle += shared.values()
    except IndexError:
        return None
    return bytes(body.code)


def _while_whole(turn: bytes, step: int) -> bytes:
    test = b"\x48\x8d\x91" + struct.pack("<i", step) + b"\x48\x39\xf2"  # lea rdx, [rcx + step]; cmp rdx, rsi
    turn += b"\x48\x89\xd1"  # mov rcx, rdx
    ahead = test + b"\x0f\x8f" + struct.pack("<i", len(turn) + 5) + turn  # jg past the loop
    return ahead + b"\xe9" + struct.pack("<i", -len(ahead) - 5)  # jmp to the test


def assembled(instructions: Sequence[Instruction], itemsize: int) -> bytes | None:
    """None if the instructions need too many registers."""
    turns = {vectors: _turn(instructions, itemsize, vectors) for vectors in (4, 3, 2, 1, 0)}
    widest = next((vectors for vectors, turn in turns.items() if turn), None)
    if widest is None:
        return None
    loops = (_while_whole(turns[n] or b"", n * _VECTOR or itemsize) for n in dict.fromkeys((widest, 1, 0)))
    start = b"\xf3\x0f\x1e\xfa\x31\xc9\xc4\x41\x00\x57\xff"  # endbr64; xor ecx, ecx; vxorps xmm15, xmm15, xmm15
    return start + b"".join(loops) + b"\xc5\xf8\x77\xc3"  # vzeroupper; ret

"""No caller can make a nonce repeat, or get a random key by passing an empty one.

Packs do not show where a file was cut, either.
"""

import random
from itertools import pairwise

import pytest

from ark.errors import Damaged
from ark.history.choose import open_history
from ark.machine.machine import Machine
from ark.repository import crypto
from ark.repository.crypto import HEADER_BYTES, MasterKey, Seal, Sealer
from tests.support.homes import make_home, write
from tests.support.inprocess import call

KEY = MasterKey.generate()


def test_the_seal_of_a_stored_object_only_decrypts():
    sealed = crypto.seal(KEY.sealing, "name", b"text")
    seal = Seal(KEY.sealing, "name", crypto.salt_of("name", sealed))
    assert seal.decrypt(HEADER_BYTES, sealed[HEADER_BYTES:]) == b"text"
    assert {name for name in dir(seal) if name[0] != "_"} == {"name", "decrypt"}
    with pytest.raises(Damaged):
        Seal(KEY.sealing, "name", b"").decrypt(HEADER_BYTES, sealed[HEADER_BYTES:])


def test_equal_text_never_gives_equal_segments():
    sealers = [Sealer(KEY.sealing, "name") for _ in range(2)]
    segments = [sealer.append(text) for sealer in sealers for text in (b"", b"", b"a", b"a")]
    assert len(set(segments)) == 8


@pytest.mark.parametrize("length", [0, 31, 33])
def test_a_key_file_of_the_wrong_length_is_no_key(scratch, monkeypatch, length):
    with pytest.raises(ValueError, match="32 bytes"):
        MasterKey(bytes(length))
    make_home(scratch.home, profile=False)
    call("init")
    (file,) = (scratch.ark_dir / "keys").glob("*.key")
    good = file.read_text()
    file.write_text("00" * length)
    assert "needs its passphrase" in call("backup", code=2).stderr
    (recovery_key,) = file.parent.glob("*.recovery-key.txt")
    monkeypatch.setenv("ARK_PASSPHRASE_FILE", str(recovery_key))
    call("backup")
    assert file.read_text() == good


def test_a_large_files_chunks_are_not_packed_in_order_and_still_restore(scratch, tmp_path):
    make_home(scratch.home, profile=False)
    data = write(scratch.home / "large.bin", random.Random(0).randbytes(24 * 2**20)).read_bytes()
    call("backup")
    with Machine() as machine:
        history = open_history(machine)
        chunks = history.view(history.head).node("large.bin").chunks
        history.repository.load("data")
        slots = [next(history.repository.locator.slots(chunk)) for chunk in chunks]
    neighbours = [(one, other) for one, other in pairwise(slots) if one.pack == other.pack]
    assert any(one.offset > other.offset for one, other in neighbours)
    call("restore", "file:large.bin", "--target", tmp_path / "out")
    assert (tmp_path / "out/large.bin").read_bytes() == data

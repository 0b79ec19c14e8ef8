"""However a file changes, its stored map gives it back, and stays small."""

import io
import random

import pytest

from ark.content import maps, pagemap
from ark.errors import Damaged
from ark.repository import model
from ark.repository.crypto import MasterKey
from ark.repository.model import MapBlock

PAGE, EXTENT_PAGES = 512, 4


class Chunks(dict):
    key = MasterKey.generate()
    has = dict.__contains__

    def add(self, data, use):
        self[chunk_id := self.key.chunk_id(data)] = data
        return chunk_id


class Versions:
    """One file, saved again and again."""

    def __init__(self, pages, seed=0):
        self.rng = random.Random(seed)
        self.chunks, self.hashes, self.ids = Chunks(), {}, ()
        self.pages = [self.rng.randbytes(PAGE) for _ in range(pages)]

    def change(self, numbers):
        for number in numbers:
            self.pages[number] = self.rng.randbytes(PAGE)

    def read(self):
        return maps.read(self.ids, self.chunks.__getitem__)

    def save(self):
        """Returns the bytes of map that are new."""
        before, pages = self.ids, pagemap.PageMap(self.chunks, self.read(), self.hashes)
        list(pages.sync(io.BytesIO(b"".join(self.pages)), PAGE, bytes(len(self.pages))))
        self.ids = maps.write(pages.map, self.chunks)
        return sum(len(self.chunks[block]) for block in set(self.ids) - set(before))

    def restored(self):
        found = self.read()
        return b"".join(
            self.chunks[found.chunks[index]][first * PAGE : (first + count) * PAGE]
            for _, (index, first, count) in found.placed_runs()
        )


@pytest.fixture(autouse=True)
def small_extents(monkeypatch):
    monkeypatch.setattr(pagemap, "EXTENT_BYTES", EXTENT_PAGES * PAGE)
    monkeypatch.setattr(pagemap, "CHUNK_BYTES", 16 * EXTENT_PAGES * PAGE)


@pytest.mark.parametrize("seed", range(8))
def test_any_history_comes_back_and_names_only_what_it_needs(seed):
    file = Versions(1500, seed)
    rng = file.rng
    for _ in range(80):
        step = rng.random()
        if step < 0.08:
            del file.pages[max(1, len(file.pages) - rng.choice([1, 4, 9, 700])) :]
        elif step < 0.3:
            file.pages += [rng.randbytes(PAGE) for _ in range(rng.choice([1, 4, 9, 300]))]
        elif step < 0.35:  # whole chunks come out alike
            file.pages[: len(file.pages) // 2] = [bytes(PAGE)] * (len(file.pages) // 2)
        elif step < 0.4 and file.ids:
            del file.chunks[rng.choice(file.read().chunks)]
        else:
            file.change(rng.choices(range(len(file.pages)), k=rng.choice([1, 1, 3, 40, 400])))
        file.save()
        assert file.restored() == b"".join(file.pages)

        found = file.read()
        assert set(found.live_pages()) == set(range(len(found.chunks)))
        assert sum(len(numbers) for _, numbers in found.blocks) <= 2 * len(found.runs)
        most_large = len(found.runs) // maps.SMALL_BLOCK_EXTENTS
        assert len(found.blocks) <= most_large + maps.MOST_SMALL_BLOCKS + 1


def test_saving_the_same_pages_gives_the_same_map():
    file = Versions(3000)
    file.save()
    for number in range(2 * maps.MOST_SMALL_BLOCKS):
        file.change([number * 50])
        assert file.save()
        ids = file.ids
        assert (file.save(), file.ids) == (0, ids)


@pytest.mark.parametrize("pages", [4000, 40_000])
def test_scattered_changes_cost_the_same_in_a_file_of_any_size(pages):
    file = Versions(pages)
    file.save()
    for _ in range(5):
        file.change(file.rng.sample(range(pages), 40))
        assert file.save() < 40 * 100


def test_blocks_that_follow_one_another_are_read_and_then_replaced():
    file = Versions(10)
    chunk = file.chunks.add(b"".join(file.pages), "data")
    blocks = [
        MapBlock(PAGE, EXTENT_PAGES, b"", [chunk], [10], runs)
        for runs in ([0, 0, 4], [0, 4, 4, 0, 8, 2])
    ]
    file.ids = tuple(file.chunks.add(model.encode(block), "structure") for block in blocks)
    assert file.restored() == b"".join(file.pages)
    file.change([1])
    file.save()
    assert file.restored() == b"".join(file.pages)


@pytest.mark.parametrize(
    "runs",
    [
        [[-2, 1, 0, 0, 0, 4]],  # no first extent
        [[-2, -1, 0, 0, 0, 4]],
        [[-2, 2**60, 0, 0, 0, 4]],
        [[0, 0, 3], [0, 0, 4]],  # a hole
        [[0, 0, 3, -2, 1, 0, 0, 0, 4]],
        [[0, 0, 3, 0, 0, 2]],  # a run across two extents
        [[0, 7, 4]],  # past the end of the chunk
        [[1, 0, 4]],
        [[-3, 0, 4]],
        [[0, 0, 0]],
        [[0, 0]],
    ],
)
def test_a_map_that_contradicts_itself_is_damage(runs):
    blocks = [model.encode(MapBlock(PAGE, EXTENT_PAGES, b"", [bytes(32)], [10], r)) for r in runs]
    with pytest.raises(Damaged, match="contradicts itself"):
        maps.read(blocks, lambda block: block)

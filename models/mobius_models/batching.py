"""Cut rows into batches that suit the device and fit its memory."""

from collections.abc import Callable, Iterator

from mobius_models.arrays import Floats, Indices


class Batcher:
    """Batches of a total cost of `size`, which doubles up to `ceiling` and halves when memory runs out."""

    def __init__(self, size: int, ceiling: int | None = None) -> None:
        self.size, self.ceiling = size, ceiling or size

    def run(
        self, rows: Indices, cost: int, call: Callable[[Indices], Floats]
    ) -> Iterator[tuple[Indices, Floats]]:
        """Each batch of `rows`, which cost `cost` apiece, with what `call` gave for it."""
        while len(rows):
            count = max(self.size // cost, 1)
            batch = rows[:count]
            try:
                outputs = call(batch)
            except (MemoryError, RuntimeError) as error:
                if len(batch) == 1 or not _out_of_memory(error):
                    raise
                self.size = self.ceiling = len(batch) // 2 * cost
                continue
            if len(batch) == count:
                self.size = min(2 * self.size, self.ceiling)
            rows = rows[count:]
            yield batch, outputs


def _out_of_memory(error: BaseException) -> bool:
    # Only CUDA has an exception of its own for it; torch's other allocators say so in words.
    words = f"{type(error).__name__} {error}".lower()
    return any(sign in words for sign in ("memoryerror", "out of memory", "can't allocate memory"))

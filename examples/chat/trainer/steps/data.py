"""What the three stages train on."""

import json
import random
from pathlib import Path
from typing import Any

import numpy

IGNORED = -100  # The label that the loss passes over.


class Windows:
    """Random stretches of some token streams, which take turns."""

    def __init__(self, files: list[Path], context: int, count: int) -> None:
        self.streams: list[Any] = [numpy.memmap(file, numpy.uint16, "r") for file in files]
        self.context, self.count = context, count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> dict[str, list[int]]:
        stream = self.streams[index % len(self.streams)]
        start = random.Random(index).randrange(max(1, len(stream) - self.context))
        tokens = stream[start : start + self.context].tolist()
        return {"input_ids": tokens, "labels": tokens}


class Conversations:
    """One conversation a row, of which only the assistant's words are learned."""

    def __init__(self, file: Path, tokenizer: Any, context: int) -> None:
        self.lines = file.read_text().splitlines()
        self.tokenizer, self.context = tokenizer, context
        # A long question may leave no room for the answer, and the loss of no labels is NaN.
        kept = [line for n, line in enumerate(self.lines) if set(self[n]["labels"]) - {IGNORED}]
        print(f"{file.name}: {len(kept)} of {len(self)} have an answer within {context} tokens")
        if not kept:
            raise SystemExit("no answer fits in the model's context: raise `context`")
        self.lines = kept

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, index: int) -> dict[str, list[int]]:
        chat = self.tokenizer.apply_chat_template(
            json.loads(self.lines[index]), return_dict=True, return_assistant_tokens_mask=True
        )
        tokens = chat["input_ids"][: self.context]
        marked = zip(tokens, chat["assistant_masks"], strict=False)
        return {"input_ids": tokens, "labels": [t if own else IGNORED for t, own in marked]}

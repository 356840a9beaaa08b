"""Trains a small language model on a mixture of token shards. Kill it, and it resumes where it was.

    python train_language_model.py

It works in the current folder, and needs PyTorch. The text comes with Python: the prose of its
language reference, and the code of its `email` package. A token is a byte.
"""

import email
import zlib
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import torch
from torch import nn

import chunkwell as cw

CHECKPOINT, CONTEXT, SHARDS, EPOCHS = Path("language.pt"), 32, 4, 3


def shards(name: str, text: bytes) -> cw.Dataset:
    """Windows of a text that lies in several stores. Neighbours share one token."""
    windows = []
    for number, tokens in enumerate(np.array_split(np.frombuffer(text, "u1"), SHARDS)):
        with cw.open(f"{name}-{number}.cw", "a") as store:
            if "tokens" not in store.arrays:
                store.create_array("tokens", data=tokens)
            windows.append(cw.windows(store.arrays["tokens"], CONTEXT + 1, stride=CONTEXT))
    return cw.concat(windows)


class Model(nn.Module):
    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.embed, self.predict = nn.Embedding(256, width), nn.Linear(width, 256)
        self.remember = nn.GRU(width, width, batch_first=True)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.predict(self.remember(self.embed(tokens))[0])


def main() -> None:
    files = sorted(Path(email.__file__).parent.glob("*.py"))
    prose = shards("prose", "\n".join(topics.values()).encode())
    code = shards("code", b"\n".join(file.read_bytes() for file in files))
    # Each epoch goes on in both sources from where the one before it stopped.
    data = cw.mix([prose, code], weights=[0.7, 0.3], length=32 * 32, seed=0)
    sampler, device = cw.Sampler(data, seed=0), "cuda" if torch.cuda.is_available() else "cpu"
    loader = cw.Loader(data, 32, sampler, device=device)

    torch.manual_seed(0)
    model = Model().to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    saved = torch.load(CHECKPOINT) if CHECKPOINT.exists() else {"step": 0}
    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    for name in saved.keys() & parts.keys():
        parts[name].load_state_dict(saved[name])

    step = saved["step"]
    for epoch in range(sampler.epoch, EPOCHS):
        loader.set_epoch(epoch)
        for step, tokens in enumerate(loader, step + 1):  # noqa: B020
            scores = model(tokens[:, :-1].long())
            loss = nn.functional.cross_entropy(scores.flatten(0, 1), tokens[:, 1:].flatten().long())
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            print(f"step {step} samples {zlib.crc32(tokens.cpu().numpy()):08x} loss {loss:.4f}")
            if step % 10 == 0:
                states = {name: part.state_dict() for name, part in parts.items()}
                torch.save({"step": step, **states}, "language.tmp")
                Path("language.tmp").replace(CHECKPOINT)


if __name__ == "__main__":
    main()

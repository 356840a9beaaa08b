"""Trains an image classifier on a folder of class folders. Kill it, and it resumes where it was.

    python train_digits.py
    torchrun --nproc-per-node 2 train_digits.py s3://BUCKET/digits.cw

It works in the current folder, where the first command makes digits.cw. The second trains on two
ranks from an upload of that file. It needs PyTorch, Pillow, and scikit-learn for its copy of the
UCI handwritten digits.
"""

import io
import subprocess
import sys
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from PIL import Image
from sklearn.datasets import load_digits
from torch import nn

import chunkwell as cw

STORE, CHECKPOINT, EPOCHS = Path("digits.cw"), Path("digits.pt"), 5


def build() -> None:
    """Saves the digits as digits/CLASS/NUMBER.png, and packs that folder."""
    digits = load_digits()
    for number, (pixels, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        path = Path("digits", str(label), f"{number}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((pixels * 15).astype(np.uint8)).save(path)
    pack = [sys.executable, "-m", "chunkwell", "pack", "--labels", "digits", STORE]
    subprocess.run(pack, check=True, stdout=sys.stderr)


def decode(sample: dict[str, Any]) -> tuple[np.ndarray, int, str]:
    """Runs on the loader's threads."""
    pixels = np.asarray(Image.open(io.BytesIO(sample["image"])), np.float32)
    return pixels / 255, int(sample["label"]), sample["path"]


def main(store: Path | str) -> None:
    rank, gpus = dist.get_rank() if dist.is_initialized() else 0, torch.cuda.device_count()
    device = f"cuda:{rank % gpus}" if gpus else "cpu"
    train, test = cw.Dataset(cw.open(store).records("digits"), decode).split([0.85, 0.15], seed=0)
    sampler = cw.Sampler(train, seed=0)
    loader = cw.Loader(train, 64, sampler, device=device)

    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    parts, step = (model, optimizer, loader), 0
    if CHECKPOINT.exists():
        step, states = torch.load(CHECKPOINT, map_location="cpu")
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    shared = nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model

    for epoch in range(sampler.epoch, EPOCHS):
        sampler.set_epoch(epoch)
        for images, labels, paths in loader:
            loss = nn.functional.cross_entropy(shared(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step += 1
            print(f"step {step} samples {zlib.crc32(str(paths).encode()):08x} loss {loss:.4f}")
            if step % 10 == 0 and rank == 0:
                # Renamed into place, so that a kill leaves the old checkpoint or the new one.
                torch.save((step, [part.state_dict() for part in parts]), "digits.tmp")
                Path("digits.tmp").replace(CHECKPOINT)

    batches = cw.Loader(test, 256, device=device)
    right = sum((model(images).argmax(1) == labels).sum() for images, labels, _ in batches)
    print(f"test accuracy {right / len(test):.3f}")


if __name__ == "__main__":
    if len(sys.argv) == 1 and not STORE.exists():
        build()
    if dist.is_torchelastic_launched():
        dist.init_process_group()
    main(sys.argv[1] if len(sys.argv) > 1 else STORE)

"""Trains a small classifier on handwritten digits that are read from a store.

    python train_digits.py [STORE]

It needs PyTorch, and scikit-learn for its copy of the UCI handwritten digits.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader

import chunkwell as cw


def build(path: Path) -> None:
    """Writes the images and labels in one transaction."""
    digits = load_digits()
    images = (digits.images / 16).astype(np.float32)
    with cw.open(path, "x") as store, store.write() as txn:
        for split, rows in (("train", slice(0, 1500)), ("test", slice(1500, None))):
            txn.create_array(f"{split}/images", data=images[rows], codec="zstd")
            txn.create_array(f"{split}/labels", data=digits.target[rows])


def train(store: cw.Store, epochs: int = 8) -> None:
    """Prints the accuracy on the test images after each epoch."""
    data = cw.Dataset((store.arrays["train/images"], store.arrays["train/labels"]))
    sampler = cw.Sampler(len(data), seed=0)
    loader = DataLoader(
        data, batch_size=64, sampler=sampler, num_workers=2, persistent_workers=True
    )
    test_images = torch.from_numpy(store.arrays["test/images"][:])
    test_labels = torch.from_numpy(store.arrays["test/labels"][:])

    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = torch.nn.Sequential(
        torch.nn.Flatten(), torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10)
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(epochs):
        sampler.set_epoch(epoch)
        for images, labels in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        with torch.no_grad():
            accuracy = (model(test_images).argmax(1) == test_labels).float().mean()
        print(f"epoch {epoch}: test accuracy {accuracy:.3f}")


if __name__ == "__main__":
    path = Path(sys.argv[1] if len(sys.argv) > 1 else "digits.cw")
    if not path.exists():
        build(path)
    with cw.open(path) as store:
        train(store)

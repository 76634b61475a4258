"""Writes an archive with one array for each way in which Python's zipfile compresses."""

import zipfile
from pathlib import Path

import numpy as np

path = Path(__file__).with_name("compressed.npz")
with zipfile.ZipFile(path, "w") as archive:
    for method in ["stored", "deflated", "bzip2", "lzma"]:
        entry = zipfile.ZipInfo(f"{method}.npy")
        entry.compress_type = getattr(zipfile, f"ZIP_{method.upper()}")
        with archive.open(entry, "w", force_zip64=True) as file:
            np.save(file, np.arange(6, dtype=np.int16).reshape(2, 3))
assert all(it.sum() == 15 for it in np.load(path).values())

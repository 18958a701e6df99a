"""docs/stream.md, followed step by step with nothing from xinit."""

import hashlib
import math

import numpy as np


def philox(counter, key):
    (c0, c1, c2, c3), (k0, k1) = counter, key
    for _ in range(10):
        (h0, l0), (h1, l1) = divmod(0xD2511F53 * c0, 2**32), divmod(0xCD9E8D57 * c2, 2**32)
        c0, c1, c2, c3 = h1 ^ c1 ^ k0, l1, h0 ^ c3 ^ k1, l0
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return [c0, c1, c2, c3]


def word(seed, name, index, twin=False):
    stream = b"xinit.v1"
    for part in [f".{seed >> 64:x}"] * (seed >= 2**64) + (name.split(".") if name else []):
        stream = hashlib.blake2b(stream + part.encode(), digest_size=8).digest()
    s1, s0 = divmod(int.from_bytes(stream, "little") ^ twin, 2**32)
    high, low = divmod(index // 4, 2**32)
    unsigned = philox((low, high, s0, s1), divmod(seed % 2**64, 2**32))[index % 4]
    return unsigned - 2**32 * (unsigned >= 2**31)


def uniform(words, a, b, dtype):
    return _floats(words, b / 2 - a / 2, 31, a / 2 + b / 2, a, math.nextafter(b, a), dtype)


def normal(words, mean, std, sigmas, dtype):
    tables, median, span = _tables(*sigmas)
    levels = []
    for w in words:
        knot, fraction = divmod(int(np.float32(w & 0x7FFFFFFF | 1).view(np.int32)) - 0x3F800000, 2**16)
        here, following = tables[int(w < 0)][knot : knot + 2]
        distance = 256 * here - (here - following) * fraction // 256
        levels.append(-distance if w < 0 else distance)
    bounds = (mean + std * sigma for sigma in sigmas)
    return _floats(levels, std * span, 30, mean + std * median, *bounds, dtype)


def _floats(levels, span, bits, center, a, b, dtype):
    real = np.float64 if dtype == "float64" else np.float32
    tiny, precision = float(np.finfo(real).tiny), np.finfo(real).nmant + 1
    shift = next((n for n in range(bits) if math.ldexp(span, n - bits) >= tiny), bits)
    step = float(real(math.ldexp(span, shift - bits)))
    if abs(center) < tiny * 2**precision:
        center = 2 * step * round(center / (2 * step))
    values = (np.array(levels) >> shift | 1).astype(real) * real(step) + real(center)
    low, high = np.array([a, b]).clip(-6e4, 6e4).astype(dtype)
    low = np.nextafter(low, high) if float(low) < a else low
    high = np.nextafter(high, low) if float(high) > b else high
    return values.clip(real(low), real(high)).astype(dtype)


def _tables(lower, upper):
    peak = min(max(0.0, lower), upper)
    reach = 100 / (math.sqrt(peak * peak + 100) + abs(peak))
    left, right = max(lower - peak, -reach), min(upper - peak, reach)
    middle, width = (left + right) / 2, (right - left) / 65536
    offset = middle + (np.arange(65536) - 32767.5) * width
    density = 1 - offset * (peak + offset / 2) / 2**30
    for _ in range(30):
        density = density * density

    def depths(density):
        mass = np.append(0, np.add.accumulate(density))
        wanted = (
            np.array([min((1 + j % 128 / 128) * 2.0 ** (j // 128 - 32), 0.5) for j in range(4096)]) * mass[-1]
        )
        cell = np.digitize(wanted, mass) - 1
        return cell + (wanted - mass[cell]) / density[cell]

    top, bottom = depths(density[::-1]), depths(density)
    distances = np.array([top[-1] - top, bottom[-1] - bottom])
    tables = np.rint(distances / distances.max() * 2**22).astype(int).tolist()
    return tables, peak + (middle + (bottom[-1] - top[-1]) / 2 * width), distances.max() * width


def sparse_zeros(words, count):
    rows = len(words)
    scores, bits = (
        (words | 1).astype(np.float32).clip(max=2**31 - 128).astype(np.int64),
        (rows - 1).bit_length(),
    )
    keys = [scores >> bits] if rows <= 16384 else [np.roll(scores, 1, axis=0) >> bits + 1, scores]
    return np.argsort(np.lexsort(keys, axis=0), axis=0) < count  # a stable sort, by the last key first


def orthogonal(gaussians):
    phases = np.diag(gaussians) / abs(np.diag(gaussians))
    q = np.eye(*gaussians.shape) * -phases
    for j in reversed(range(gaussians.shape[1])):
        v = np.tril(gaussians)[:, j]
        v[j] += phases[j] * np.linalg.norm(v)
        q -= np.outer(v, 2 * (v.conj() @ q) / (v.conj() @ v))
    return q

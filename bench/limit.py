"""The most that this machine can compute."""

import time

import torch


def product_rate(hardware: str, precision: str = "f32") -> float:
    """The best FLOP/s of a large matrix product. On a CPU in f32, that of MKL or of oneDNN."""
    device = "cuda" if hardware.startswith("cuda") else "cpu"
    rows, inner, columns = 1024, 768, 3072
    operands = [(torch.randn(rows, inner, device=device), torch.randn(columns, inner, device=device))]
    if precision == "bf16":
        operands = [(operands[0][0].bfloat16(), operands[0][1].bfloat16())]
    elif device == "cpu":
        operands.append((operands[0][0].to_mkldnn(), operands[0][1].to_mkldnn()))

    def seconds(x: torch.Tensor, weight: torch.Tensor) -> float:
        start = time.perf_counter()
        torch.nn.functional.linear(x, weight)
        if x.is_cuda:
            torch.cuda.synchronize()
        return time.perf_counter() - start

    return 2 * rows * inner * columns / min(seconds(x, weight) for x, weight in operands for _ in range(15))


def beside_the_limit(rate: float, unit: str, flops_each: float, hardware: str, precision: str = "f32") -> str:
    flops = product_rate(hardware, precision)
    limit = flops / flops_each
    return f"  the limit         {limit:9.1f} {unit}/s   at {flops / 1e9:.0f} GFLOP/s; {rate / limit:.0%} is reached"

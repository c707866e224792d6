"""What the wheel holds, and which libtorch its programs take."""

import re
import subprocess
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

import pytest

import espalier

PROGRAMS = [
    Path(sys.executable).with_name(f"espalier{end}") for end in ("", "-pipeline", "-trainer", "-trainer-engine")
]
# Those of manylinux_2_28, which PyTorch's own wheel needs.
NEWEST = {"GLIBC": (2, 28), "GLIBCXX": (3, 4, 24), "CXXABI": (1, 3, 11), "GCC": (7, 0, 0)}


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.name)
def test_the_programs_ask_no_more_of_a_system_than_the_wheels_tag(program):
    assert "manylinux_2_28" in metadata.distribution("espalier").read_text("WHEEL")
    headers = subprocess.run(
        ["objdump", "--private-headers", program], capture_output=True, text=True, check=True
    ).stdout
    needed = re.findall(r"\b(GLIBC|GLIBCXX|CXXABI|GCC)_([\d.]+)", headers)
    assert needed and not [own for own in needed if tuple(map(int, own[1].split("."))) > NEWEST[own[0]]]
    assert not re.search("RPATH|RUNPATH", headers)


def test_the_package_is_typed_and_has_the_programs_version_and_licences(command):
    package = Path(espalier.__file__).parent
    assert (package / "py.typed").exists() and list(package.glob("notices/tch-*/*"))
    assert command("--version").stdout.split() == ["espalier", espalier.__version__]


@pytest.mark.parametrize("kind", ["right", "other version", "broken"])
def test_the_environments_pytorch_is_used_if_it_is_right(kind, command, llama):
    def in_use():
        return Path(command("doctor").stdout.splitlines()[0].split(" in ", 1)[1])

    cached, torch = in_use(), Path(sysconfig.get_path("purelib"), "torch")
    assert "espalier" in cached.parts and not torch.exists()
    header = Path("include/torch/headeronly/version.h")
    own = {
        Path("__init__.py"): "raise ImportError",
        header: (cached / header)
        .read_text()
        .replace("MINOR 11", "MINOR 10" if kind == "other version" else "MINOR 11"),
        **({Path("lib/libtorch_cpu.so"): ""} if kind == "broken" else {}),
    }
    try:
        for path, text in own.items():
            (torch / path).parent.mkdir(parents=True, exist_ok=True)
            (torch / path).write_text(text)
        if kind != "broken":
            (torch / "lib").symlink_to(cached / "lib")
        torch.with_name("nvidia").symlink_to(cached.with_name("nvidia"))
        assert in_use() == (torch if kind == "right" else cached)
        with espalier.load(llama.name) as model:
            environment = Path(f"/proc/{model._server.start()._process.pid}/environ").read_bytes().split(b"\0")
            assert f"LIBTORCH={in_use()}".encode() in environment and len(model.surprisal("a b")) == 2
    finally:
        subprocess.run(["rm", "-rf", torch, torch.with_name("nvidia")], check=True)

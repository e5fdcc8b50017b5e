"""Prints the licences of the crates that are linked into informerd on this machine.

A crate that bundles a C library has that library's licence among its files, so every folder of a
crate is searched. Crates whose licences have the same text share one copy of it.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

LICENCE_NAME = re.compile(
    r"(licen[cs]e|copying|copyright|notice|unlicense)([-_.].*)?", re.IGNORECASE
)
OWN_LICENCE = Path(__file__).parents[2] / "LICENSE"
RULE = "=" * 80


@dataclass(frozen=True)
class Crate:
    name: str
    version: str
    licence: str
    repository: str
    folder: Path

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    def licences(self) -> Iterator[tuple[str, str]]:
        """Yields the name and the text of each licence that the crate comes with."""
        files = [
            path
            for path in sorted(self.folder.rglob("*"))
            if LICENCE_NAME.fullmatch(path.name)
            and path.suffix != ".rs"
            and path.is_file()
        ]
        for path in files:
            yield str(path.relative_to(self.folder)), path.read_text("utf-8", "replace")
        if files:
            return
        if "Apache-2.0" not in re.split(r" OR |/", self.licence):
            sys.exit(f"{self} comes without the text of its licence, {self.licence}")
        yield "Apache-2.0", OWN_LICENCE.read_text("utf-8")


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", "--locked", *arguments], encoding="utf-8")


def linked_crates() -> list[Crate]:
    # `cargo metadata` alone would add what only the tests and the benchmarks use.
    tree = cargo(
        "tree", "--package=informerd", "--edges=normal,no-proc-macro", "--prefix=none"
    )
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = json.loads(
        cargo("metadata", "--format-version=1", "--filter-platform=host-tuple")
    )
    return [
        Crate(
            name=package["name"],
            version=package["version"],
            licence=package["license"] or "see its files",
            repository=package["repository"] or "",
            folder=Path(package["manifest_path"]).parent,
        )
        for package in metadata["packages"]
        if package["source"] and (package["name"], f"v{package['version']}") in linked
    ]


def main() -> None:
    crates = linked_crates()
    print(
        "informerd contains these crates, unchanged, and the C libraries that they bundle."
    )
    print("Their source is published under these names and versions.\n")
    for crate in crates:
        print(f"{crate} ({crate.licence}) {crate.repository}".rstrip())

    users: defaultdict[str, list[str]] = defaultdict(list)
    for crate in crates:
        for name, text in crate.licences():
            users[text.strip()].append(f"{crate}: {name}")
    for text, names in users.items():
        print("", RULE, *names, RULE, "", text, sep="\n")


if __name__ == "__main__":
    main()

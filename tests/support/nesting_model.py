"""Which target a cgroup's work belongs to, worked out from docs/discovery.md and the whole tree each time."""

import dataclasses
from typing import Iterable, Optional


def lineage(path: str) -> list[str]:
    """From the top directory down to `path`. The base path is "", and is left out."""
    parts = path.split("/")
    return ["/".join(parts[:end]) for end in range(2, len(parts) + 1)]


@dataclasses.dataclass
class Model:
    """A directory's first letter picks its rule from `kinds`: "job", "unit", "ignore" or none."""

    kinds: dict[str, Optional[str]]
    denied: Optional[str] = None  # the kind that select leaves out
    rest_of_machine: bool = False
    tree: set[str] = dataclasses.field(default_factory=set)
    outers: set[str] = dataclasses.field(default_factory=set)  # they give way, and have had a process since they did

    def kind(self, path: str) -> str:
        kinds = [self.kinds.get(each.rsplit("/", 1)[1][0]) for each in lineage(path)]
        return "ignore" if "ignore" in kinds else kinds[-1] or "cgroup"

    def inside(self, path: str) -> list[str]:
        return sorted(each for each in self.tree if each.startswith(path + "/"))

    def gives_way(self, path: str) -> bool:
        causes = {"job": {"job"}, "unit": {"job", "unit"}, "cgroup": {"job", "unit", "cgroup", "ignore"}}
        return any(self.kind(each) in causes.get(self.kind(path), ()) for each in self.inside(path))

    def whole(self, path: str) -> Optional[str]:
        """The directory that covers `path`, which may be itself."""
        return next((each for each in lineage(path) if not self.gives_way(each)), None)

    def settle(self, occupied: Iterable[str]) -> None:
        """After each change, given the directories that have processes."""
        self.outers = {each for each in {*self.outers, *occupied} if each in self.tree and not self.whole(each)}

    def is_left_out(self, path: str) -> bool:
        candidate = path in self.outers or self.whole(path) == path
        return self.kind(path) == "ignore" or (candidate and self.kind(path) == self.denied)

    def owner(self, path: str) -> Optional[str]:
        """The target that gets the work of a process in `path`."""
        whole = self.whole(path)
        if whole and not self.is_left_out(whole):
            return whole
        if path in self.outers and not any(map(self.is_left_out, [path, *self.inside(path)])):
            return path
        return "/" if self.rest_of_machine else None

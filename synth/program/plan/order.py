"""The order that a plan imposes on its steps, and the proof that it cannot deadlock."""

from itertools import accumulate, chain, pairwise

from synth.errors import CheckError
from synth.program.graph import NO_PEER
from synth.program.plan.plan import RECEIVES, Op, Plan
from synth.verify.hazards import deadlock

NO_STEP = -1


class StepGraph:
    """The steps of all programs, numbered in one run, with what each waits for.

    Building it raises CheckError unless the plan finishes when a send and its receive must run together. A plan
    that does so finishes with any room in its connections, for any size of message.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.first = [0, *accumulate(map(len, plan.programs))]  # by process
        self.process: list[int] = []
        self.op: list[int] = []
        self.thread: list[int] = []  # known by its first step
        self.waits: list[list[int]] = []
        for process in range(len(plan.programs)):
            self._add_program(process)
        self.partner = self._match()
        self.sequence = self._sort()  # one order in which they could run; each receive follows its send
        self._place = [0] * len(self.op)
        for place, step in enumerate(self.sequence):
            self._place[step] = place
        self._awaited: dict[tuple[int, int], int] = {}  # the last step of one thread known to precede another thread

    def describe(self, step: int) -> str:
        process = self.process[step]
        return self.plan.describe(process, step - self.first[process])

    def enter(self, step: int) -> None:
        """Call for each step of `sequence` in turn, before asking what `precedes` it."""
        for earlier in self.waits[step]:
            self._note(earlier, step)

    def precedes(self, earlier: int, step: int) -> bool:
        """Whether `earlier` is over, in every interleaving, before the step last entered touches a slot."""
        thread = self.thread[earlier]
        if thread == self.thread[step] or self._awaited.get((self.thread[step], thread), NO_STEP) >= earlier:
            return True
        found = self._search(earlier, step)  # never needed for a lowered plan
        if found:
            self._note(earlier, step)
        return found

    def _note(self, earlier: int, step: int) -> None:
        threads = self.thread[step], self.thread[earlier]
        if self._awaited.get(threads, NO_STEP) < earlier:
            self._awaited[threads] = earlier

    def _search(self, earlier: int, step: int) -> bool:
        """Follow waits and messages backwards, no further than `earlier`. A send need not wait for its receive."""
        queue, seen = [step], {step}
        for current in queue:
            if self.thread[current] == self.thread[earlier]:
                return True
            sender = [self.partner[current]] if self.op[current] != Op.SEND else []
            for before in self.waits[current] + sender:
                if before != NO_STEP and before not in seen and self._place[before] >= self._place[earlier]:
                    seen.add(before)
                    queue.append(before)
        return False

    def _add_program(self, process: int) -> None:
        program, first = self.plan.programs[process], self.first[process]
        waits = [[first + step for step in row] for row in program.after.tolist()]
        threads = [0] * len(program)
        for steps in program.threads.tolist():
            for step in steps:
                threads[step] = first + steps[0]
            for before, step in pairwise(steps):
                waits[step].append(first + before)
        self.process += [process] * len(program)
        self.op += program.op.tolist()
        self.thread += threads
        self.waits += waits

    def _match(self) -> list[int]:
        """Pair the nth send on each connection with its nth receive."""
        connections: dict[tuple[int, int], tuple[list[int], list[int]]] = {}
        peers = (peer for program in self.plan.programs for peer in program.peer.tolist())
        for step, (process, peer) in enumerate(zip(self.process, peers, strict=True)):
            if peer != NO_PEER:
                sends = self.op[step] == Op.SEND
                end = connections.setdefault((process, peer) if sends else (peer, process), ([], []))[not sends]
                if end and self.thread[end[0]] != self.thread[step]:
                    both = f"{self.describe(step)} and {self.describe(end[0])}"
                    raise CheckError(f"race: {both} share a connection but not a thread (`lane`)")
                end.append(step)
        partner = [NO_STEP] * len(self.op)
        for out, into in connections.values():
            if len(out) != len(into):
                spare = max(out, into, key=len)[min(len(out), len(into))]
                raise CheckError(
                    f"deadlock: {self.describe(spare)} has no partner: "
                    f"its connection has {len(out)} sends and {len(into)} receives"
                )
            for send, receive in zip(out, into, strict=True):
                partner[send], partner[receive] = receive, send
        return partner

    def _sort(self) -> list[int]:
        pending = [len(waits) for waits in self.waits]
        followers: list[list[int]] = [[] for _ in pending]
        for step, waits in enumerate(self.waits):
            for earlier in waits:
                followers[earlier].append(step)
        sequence: list[int] = []
        wave: list[int] = []  # the sends and local steps that have become free
        is_free = [False] * len(pending)

        def free(step: int) -> None:
            is_free[step], partner = True, self.partner[step]
            if partner == NO_STEP or is_free[partner]:
                wave.append(partner if self.op[step] in RECEIVES else step)

        for step, count in enumerate(pending):
            if not count:
                free(step)
        while wave:
            # By the XOR of its ends, a wave pairs off the processes, for engines that move one message at a time.
            wave.sort(key=lambda step: (self.process[step] ^ self.process[self.partner[step]], step))
            taken = [each for step in wave for each in (step, self.partner[step]) if each != NO_STEP]
            sequence += taken
            wave.clear()
            for follower in chain.from_iterable(map(followers.__getitem__, taken)):
                pending[follower] -= 1
                if not pending[follower]:
                    free(follower)
        if len(sequence) < len(pending):
            stuck = set(range(len(pending))) - set(sequence)
            raise deadlock(
                min(stuck), lambda step: min(stuck & {*self.waits[step]}, default=self.partner[step]), self.describe
            )
        return sequence

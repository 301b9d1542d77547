"""A job whose rank 2 waits for a message that never comes, while the others finish."""

from synth.runtime.plan_job import PlanJob
from synth.runtime.transports.shared_memory import SharedMemoryTransport


class HeldJob(PlanJob):
    def shared_state(self):
        """Runs in the supervisor, so the patch reaches only its ranks."""
        real = SharedMemoryTransport.sender
        SharedMemoryTransport.sender = lambda self, peer, data: real(self, self.rank if peer == 2 else peer, data)
        return super().shared_state()

"""The fabric folded by its symmetry: what transfers compete for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from synth.arrays import Bools, Floats, IntMatrix, Ints
from synth.model.collective.collective import Collective
from synth.model.hardware.fabric import Fabric
from synth.model.routes import Routes
from synth.schedule.symmetry import Symmetry
from synth.solve.problem.symmetry import link_images


class Lanes(NamedTuple):
    """A resource is an orbit of links, and a lane an orbit of routes. With no symmetry they are links and routes.

    Chunks on one lane can share a message.
    """

    resources: IntMatrix  # lane by place on it, padded with -1
    latency: Floats  # by lane
    overhead: Floats  # by resource
    byte_time: Floats  # by resource


@dataclass(frozen=True, eq=False)
class Network:
    fabric: Fabric
    routes: Routes
    symmetry: Symmetry
    lanes: Lanes
    lane_of: Ints  # by route
    lane_route: Ints  # by lane: the route that stands for it
    onto_lane: Ints  # by route: the group element that takes it to that route

    @classmethod
    def fold(cls, fabric: Fabric, routes: Routes, symmetry: Symmetry) -> Network:
        elements = symmetry.elements
        images = link_images(fabric, elements)
        first_links, resource_of = np.unique(images.min(axis=0), return_inverse=True)
        onto_lane = images.argmin(axis=0)[routes.links[:, 0]]
        standing_for = routes.between[elements[onto_lane, routes.src], elements[onto_lane, routes.dst]]
        stands = standing_for == np.arange(len(routes))
        lane_route = np.flatnonzero(stands)
        links = routes.links[lane_route]
        lanes = Lanes(
            np.append(resource_of, -1)[links],
            np.append(fabric.latency, 0.0)[links].sum(axis=1),
            fabric.overhead[first_links],
            1.0 / fabric.bandwidth[first_links],
        )
        return cls(fabric, routes, symmetry, lanes, (np.cumsum(stands) - 1)[standing_for], lane_route, onto_lane)

    @property
    def resource_count(self) -> int:
        return len(self.lanes.overhead)

    @cached_property
    def leaders(self) -> Ints:
        """One rank of each orbit."""
        count = self.fabric.rank_count
        return np.flatnonzero(self.symmetry.elements[:, :count].min(axis=0) == np.arange(count))

    @cached_property
    def rewards_merging(self) -> Bools:
        """By lane. With no overhead and one speed, separate messages bring every chunk at least as early."""
        resources = self.lanes.resources
        byte_time = self.lanes.byte_time[resources]
        uneven = (self.lanes.overhead[resources] > 0) | (byte_time != byte_time[:, :1])
        rewards: Bools = (uneven & (resources >= 0)).any(axis=1)
        return rewards

    def chunk_step(self, collective: Collective) -> int:
        """What the chunk count must be a multiple of: a folded allreduce gives each rank as many chunks."""
        return self.fabric.rank_count if self.symmetry.order > 1 and collective.shard_count == 1 else 1

    def occupation(self, lane: Ints, size: Floats | float) -> Floats:
        """Message by place on its lane: how long it holds that resource."""
        resources = self.lanes.resources[lane]
        held = self.lanes.overhead[resources] + np.reshape(size, (-1, 1)) * self.lanes.byte_time[resources]
        return np.where(resources >= 0, held, 0.0)

    def duration(self, lane: Ints, size: Floats | float) -> Floats:
        """From each message's start to its arrival."""
        longest: Floats = self.occupation(lane, size).max(axis=1)
        return longest + self.lanes.latency[lane]

    def loads(self, lane: Ints, size: Floats) -> Floats:
        """How long these messages keep each resource busy."""
        held = self.occupation(lane, size).ravel()
        return np.bincount(self.lanes.resources[lane].ravel() + 1, held, self.resource_count + 1)[1:].astype(float)

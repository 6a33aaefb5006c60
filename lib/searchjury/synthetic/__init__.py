"""A seeded simulator of search logs, for engines whose true quality is known."""

from searchjury.synthetic.folder import write_input
from searchjury.synthetic.scenario import Regression, Scenario
from searchjury.synthetic.world import World

__all__ = ["Regression", "Scenario", "World", "write_input"]

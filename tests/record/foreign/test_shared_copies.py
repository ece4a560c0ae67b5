"""Unknown code is given copies. What it hands back or keeps must not part from the originals."""

import concurrent.futures
import contextvars
import graphlib
import queue
import random
import sched
import threading
import types

import numpy as np
import pandas as pd
import pytest
from recording_checks import N, check

import pyad

pytestmark = pytest.mark.filterwarnings("ignore:.*recorded")


class Agent:
    def __init__(self, wealth):
        self.wealth = wealth


def agents_picked_at_random(y, x):
    generator, agents = random.Random(1), [Agent(wealth) for wealth in x]
    for _ in range(5):
        buyer, seller = generator.sample(agents, 2)
        buyer.wealth += 0.1 * seller.wealth**2
        generator.choice(agents).wealth *= 1.1
        generator.choices(agents, range(N), k=2)[1].wealth += x[0]
    y[:] = [agent.wealth for agent in agents]


def agents_picked_by_numpy(y, x):
    generator, agents = np.random.default_rng(1), [Agent(wealth) for wealth in x]
    for _ in range(5):
        generator.choice(agents, p=np.arange(N) / sum(range(N))).wealth *= x[0]
    y[:] = [agent.wealth for agent in agents]


def an_array_picked_at_random(y, x):
    u, v = x**2, x**3
    random.Random(1).choice([u, v])[0] = x[1]
    y[:] = u + 2 * v


def sorted_by_a_library(y, x):
    first, second = Agent(1.0), Agent(2.0)
    for agent in graphlib.TopologicalSorter({second: [first]}).static_order():
        agent.wealth *= x[0]
    y[:] = first.wealth + second.wealth * x


def kept_in_a_series(y, x):
    agent = Agent(1.0)
    pd.Series([agent])[0].wealth = x[0] ** 2
    y[:] = agent.wealth


def kept_in_a_context_variable(y, x):
    u, variable = np.ones(N), contextvars.ContextVar("u")
    variable.set(u)
    u[1] = x[0]
    variable.get()[0] = x[1]
    y[:] = u * x


LINE = queue.Queue()


def through_an_outside_queue(y, x):
    u = np.ones(N)
    LINE.put(u)
    LINE.get()[0] = x[1]
    y[:] = u * x


@pytest.mark.parametrize(
    "f",
    [
        agents_picked_at_random,
        agents_picked_by_numpy,
        an_array_picked_at_random,
        sorted_by_a_library,
        kept_in_a_series,
        kept_in_a_context_variable,
        through_an_outside_queue,
    ],
)
def test_what_comes_back_is_the_original(f):
    check(f, draws=2)


def by_a_scheduler(y, x):
    terms, scheduler = [1.0], sched.scheduler(lambda: 0, lambda delay: None)
    scheduler.enter(0, 1, lambda: terms.append(2.0))
    scheduler.run()
    y[:] = sum(terms) * x


def in_a_thread(job):
    thread = threading.Thread(target=job)
    thread.start()
    thread.join()


def an_attribute_by_a_thread(y, x):
    agent = Agent(1.0)
    in_a_thread(lambda: setattr(agent, "wealth", 3.0))
    y[:] = agent.wealth * x


def an_array_by_a_thread(y, x):
    u = np.array([3.0, 2, 1, 5, 4])
    in_a_thread(u.sort)
    y[:] = u * x


def by_a_pool(y, x):
    terms = [1.0]
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(terms.append, 3.0).result()
    y[:] = sum(terms) * x


@pytest.mark.parametrize(
    "f", [by_a_scheduler, an_attribute_by_a_thread, an_array_by_a_thread, by_a_pool]
)
def test_a_later_change_to_a_copy_is_refused(f):
    with pytest.raises(pyad.UnsupportedError, match="change"):
        check(f)


SETTINGS = {"rate": 2.0}
VIEW = types.MappingProxyType(SETTINGS)


@pytest.mark.parametrize("is_own", [True, False])
def test_a_view_of_a_dict_shows_its_changes(is_own):
    def f(y, x):
        settings = {"rate": x[0]} if is_own else SETTINGS
        view = types.MappingProxyType(settings) if is_own else VIEW
        y[:], first = 0, view["rate"]
        for _ in range(40):
            y += view.get("rate") * x
            settings["rate"] = 0.9 * view["rate"]
        settings["rate"] = first

    check(f)

"""The graph by itself."""

import numpy as np
import pytest

from tb_kernel_plugin.replay.graph import GraphBuilder, Kind, Subgraph
from tb_kernel_plugin.replay.way_back import WayBack


def graph_of(recorded, edges):
    builder = GraphBuilder()
    nodes = builder.add_nodes(np.array(recorded))
    source, target, length = np.array(edges).T
    builder.add_spans(builder.add_edges(source, target), Kind.HOST, -1, length)
    return builder.finish(nodes)


def times(graph, factors):
    return graph.schedule.times(
        graph.weights(graph.spans.length, np.array(factors, float))
    ).tolist()


def test_a_node_comes_with_its_last_edge_whatever_the_order_of_the_recorded_times():
    graph = graph_of([50, 0, 7, 3], [(0, 1, 10), (0, 2, 4), (1, 3, 1), (2, 3, 2)])
    assert times(graph, [1, 1, 1, 1]) == [50, 60, 54, 61]
    assert times(graph, [0.1, 1, 1, 1]) == [50, 51, 54, 56]


def test_a_circle_loses_the_edge_that_leads_back_in_time():
    graph = graph_of([0, 5, 10, 15], [(0, 1, 5), (1, 2, 5), (2, 3, 5), (2, 1, 0)])
    assert graph.is_used.tolist() == [True, True, True, False]
    assert times(graph, [2, 1, 1, 1]) == [0, 10, 15, 20]


def random_graph(random, count):
    """Lanes with breaks, edges of every reach between and within them, and some that can go."""
    builder = GraphBuilder()
    nodes = builder.add_nodes(random.integers(0, 50, count))
    lanes = random.integers(0, 4, count)
    for lane in range(3):
        own = nodes[lanes == lane]
        builder.add_lane(own)
        linked = random.random(max(len(own) - 1, 0)) > 5 / count
        edges = builder.add_edges(own[:-1][linked], own[1:][linked])
        builder.add_spans(edges, Kind.HOST, -1, random.integers(0, 9, len(edges)))
    source = random.integers(0, count - 1, count)
    reach = random.integers(1, random.choice([3, count]), count)
    edges = builder.add_edges(source, np.minimum(source + reach, count - 1), -2)
    builder.add_spans(edges, Kind.GAP, -1, random.integers(0, 20, count))
    builder.add_spans(edges[::7], Kind.WAIT, -1, 0)
    return builder.finish(nodes)


def edge_by_edge(graph, weights):
    """Every edge leads to a higher node."""
    source, target = graph.edges.source, graph.edges.target
    found = graph.recorded.astype(float)
    found[target] = -np.inf
    for edge in np.argsort(target):
        found[target[edge]] = max(found[target[edge]], found[source[edge]] + weights[edge])
    return found


@pytest.mark.parametrize("count", [2, 5, 30, 300, 12_000])
@pytest.mark.parametrize("seed", range(4))
def test_lanes_give_the_times_that_single_edges_do(seed, count):
    random = np.random.default_rng(seed)
    graph = random_graph(random, count)
    lengths, factors = graph.spans.length, random.choice([0, 0.25, 1, 3], len(graph.spans.edge))
    weights = graph.weights(lengths, factors)
    expected = edge_by_edge(graph, weights)
    assert graph.is_used.all()
    assert graph.schedule.times(weights).tolist() == expected.tolist()

    asked = random.integers(0, count, 2)
    part = Subgraph(graph, asked)
    found = part.times(lengths[part.spans], factors[part.spans])
    assert found[asked].tolist() == expected[asked].tolist()


def test_chains_of_one_length_tie_in_whatever_order_their_parts_come():
    edges = [(0, 1, 1), (1, 2, 2), (2, 3, 7), (0, 4, 7), (4, 5, 2), (5, 6, 1)]
    found = times(graph_of([0] * 7, edges), [0.1] * 6)
    assert found[3] == found[6] == pytest.approx(1)


@pytest.mark.parametrize("length", [0, 1, 40, 3000, 10**9])
def test_the_way_back_follows_each_nodes_edge_until_it_is_long_enough(length):
    graph = random_graph(np.random.default_rng(0), 12_000)
    weights = graph.weights(graph.spans.length, np.ones(len(graph.spans.edge)))
    binding = np.full(len(graph.recorded), -1)
    binding[graph.edges.target[::-1]] = np.arange(len(weights))[::-1]
    node, walked = 11_990, []
    while weights[walked].sum() < length and binding[node] >= 0:
        walked.append(binding[node])
        node = graph.edges.source[walked[-1]]
    edges, distances = WayBack(graph, binding, weights).walk(11_990, length)
    assert edges.tolist() == walked
    assert distances.tolist() == weights[walked].cumsum().tolist()

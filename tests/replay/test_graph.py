"""The graph by itself."""

import numpy as np

from tb_kernel_plugin.replay.graph import GraphBuilder, Kind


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

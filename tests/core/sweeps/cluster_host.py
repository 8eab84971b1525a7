"""Run as a script: holds a Ray cluster on loopback, and obeys the lines on its input."""

import sys
from contextlib import suppress

import psutil
from ray.cluster_utils import Cluster

NODE = {"node_ip_address": "127.0.0.1", "include_log_monitor": False}
HEAD = {**NODE, "num_cpus": 0, "include_dashboard": False, "no_monitor": True}


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


cluster = Cluster()
try:
    cluster.add_node(**HEAD)
    node = cluster.add_node(**NODE)
    print("answer", cluster.address, flush=True)
    for line in sys.stdin:
        if line.strip() == "kill":
            raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
            kill([raylet, *raylet.children(recursive=True)])
        else:
            node = cluster.add_node(wait=False, **NODE)
        print("answer done", flush=True)
finally:
    kill(psutil.Process().children(recursive=True))

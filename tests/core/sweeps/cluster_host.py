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


def is_in_a_trial(process):
    """Ray puts a worker's task in its title."""
    with suppress(psutil.Error):
        return "ray::gradloom_trial" in "".join(process.cmdline())
    return False


cluster = Cluster()
try:
    cluster.add_node(**HEAD)
    node = cluster.add_node(**NODE)
    print("answer", cluster.address, flush=True)
    for line in sys.stdin:
        if line.strip() == "kill":
            raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
            processes = [raylet, *raylet.children(recursive=True)]
            trials = sum(map(is_in_a_trial, processes))
            kill(processes)
            print("answer", trials, flush=True)
        else:
            node = cluster.add_node(wait=False, **NODE)
            print("answer done", flush=True)
finally:
    kill(psutil.Process().children(recursive=True))

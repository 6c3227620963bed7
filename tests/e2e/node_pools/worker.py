"""A Ray worker on loopback, with the resources and labels of a pool. It ends with its input.

The rig keeps Ray from looking for its own address, and `ray start` then takes the machine for one
that cannot join a cluster. So the node is started as `ray.cluster_utils` starts its local ones.
"""

import json
import os
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

pool = json.loads(sys.argv[1])
params = RayParams(
    gcs_address=os.environ["RAY_ADDRESS"],
    node_ip_address="127.0.0.1",
    num_cpus=pool["resources"]["cpu"],
    labels=pool.get("labels", {}),
    # Accelerators that are not declared are looked for, TPUs over the network.
    num_gpus=pool["resources"].get("nvidia.com/gpu", 0),
    resources={"TPU": 0},
    object_store_memory=80_000_000,
    plasma_directory=os.environ["TMPDIR"],
    # Workers that start at once would otherwise pick the same names.
    raylet_socket_name=f"{os.environ['TMPDIR']}/raylet-{os.getpid()}",
    plasma_store_socket_name=f"{os.environ['TMPDIR']}/plasma-{os.getpid()}",
    include_log_monitor=False,
    node_manager_port=0,
    dashboard_agent_listen_port=0,
    min_worker_port=0,
    max_worker_port=0,
)
node = Node(params, head=False)
sys.stdin.read()
node.kill_all_processes(check_alive=False)

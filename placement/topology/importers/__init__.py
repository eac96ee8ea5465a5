"""Topologies from other systems' descriptions of a cluster."""

from placement.topology.importers.assembly import Imported
from placement.topology.importers.ceph import import_ceph
from placement.topology.importers.inventory import import_csv
from placement.topology.importers.swift import import_swift

__all__ = ["Imported", "import_ceph", "import_csv", "import_swift"]

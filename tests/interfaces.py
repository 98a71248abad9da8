"""A contract for import-linter: from outside a folder, only its `__init__` is imported."""

from importlib import import_module

from importlinter import Contract, ContractCheck, output


class Interfaces(Contract):
    def check(self, graph, verbose):
        faults = [
            f"{importer} imports {module}"
            for module in sorted(graph.modules)
            for importer in graph.find_modules_that_directly_import(module)
            if not may_import(importer, module)
        ]
        return ContractCheck(kept=not faults, metadata={"faults": faults})

    def render_broken_contract(self, check):
        for fault in check.metadata["faults"]:
            output.print_error(fault)


def may_import(importer, module):
    """A layer is open to all. So is a module or a folder that its `__init__` lists."""
    folder, _, name = module.rpartition(".")
    if importer == "tracer.legacy":  # It must name each class where that is.
        return True
    if "." not in folder or f"{importer}.".startswith(f"{folder}."):
        return True
    package = import_module(folder)
    listed = getattr(package, "__all__", ())
    return name in listed and may_import(importer, folder)

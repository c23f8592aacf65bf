"""The steps of one server's life after its boot. Waiting for one makes no call to Neutron."""

from harness import eventually


def steps(lab, server):
    """A function for each step, in order."""
    def reach(status):
        eventually(lambda: bool(lab.servers(status=status)), 90, every=0.05)

    def cold():
        lab.act(server, "migrate")
        reach("VERIFY_RESIZE")

    def confirm():
        lab.act(server, "confirmResize")
        reach("ACTIVE")

    def live():
        lab.act(server, "os-migrateLive", {"host": None, "block_migration": "auto"})
        eventually(lambda: lab.migrations(server)[-1]["status"] == "completed", 90, every=0.1)

    def shelve():
        lab.act(server, "shelve")
        reach("SHELVED_OFFLOADED")

    def unshelve():
        lab.act(server, "unshelve")
        reach("ACTIVE")

    def attach():
        lab.user.create("nova", f"/servers/{server['id']}/os-interface", "interfaceAttachment",
                        net_id=other["id"])

    def delete():
        lab.remove("nova", f"/servers/{server['id']}")
        eventually(lambda: not lab.servers(), every=0.05)

    other = lab.shared("overlay1")
    return [cold, confirm, live, shelve, unshelve, attach, delete]

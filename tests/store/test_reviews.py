"""One process has a server's review at a time."""

from flows.model import NOVA, Candidate


def taken(client, also=(), finished=()):
    return [each.hand_off.server for each in client.review(also, finished=finished)]


def test_a_server_belongs_to_one_process_until_it_is_finished(rig):
    server = rig.boot(rig.plain()).server
    rig.clock.sleep(400)
    assert taken(rig.client) == [server]
    assert taken(rig.client, also=[server]) == []
    assert taken(rig.client, finished=[server]) == []
    rig.clock.sleep(99)
    assert taken(rig.client) == []
    rig.clock.sleep(2)
    assert taken(rig.client) == [server]


def test_finishing_a_review_does_not_put_off_the_one_that_a_later_change_asked_for(rig):
    nova = rig.caller(NOVA)
    server = nova.prepare(rig.request(rig.plain())).server
    assert taken(nova, also=[server]) == [server]
    nova.bind(server, [Candidate(host="a1", claimed=True)])
    rig.clock.sleep(5)
    assert taken(nova, finished=[server]) == [server]

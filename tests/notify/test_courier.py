from damstream.notify.channels import Channel, Undelivered
from damstream.notify.courier import Attempts, Courier
from damstream.notify.plan import Planner
from damstream.times import MINUTE
from tests.notify.timeline import cleared, dam, raised
from tests.support import START


class Line(Channel):
    """A route that refuses the pages whose titles hold a word."""

    def __init__(self):
        self.site, self.now, self.refuses, self.titles, self.attempts = dam(), START, None, [], 0
        self.planner = Planner(self.site, self.site.notify.routes, "http://localhost")
        self.courier = Courier(self, Attempts(), lambda: self.now)

    def send(self, page, now):
        self.attempts += 1
        if self.refuses is not None and self.refuses in page.title:
            raise Undelivered("refused")
        self.titles.append(page.title.replace(" at test:", "").removesuffix(" limit"))

    def turn(self, *changes, span=0):
        self.now += span
        self.courier.add(self.planner.step(changes, self.now))
        self.courier.dispatch()
        self.courier.finish()


def test_an_old_all_clear_never_follows_a_new_alarm_on_the_same_instrument():
    line, old = Line(), raised(level="warning")
    line.turn(old)
    line.refuses = ""
    line.turn(cleared(old))
    line.refuses = None
    line.turn(raised(id="new"))
    line.turn(span=MINUTE)
    assert line.titles == ["WARNING PZ1", "ALL CLEAR PZ1", "ACTION PZ1"]


def test_action_pages_go_first_and_a_page_that_is_refused_holds_up_no_other_instrument():
    line = Line()
    line.refuses = "stuck"
    line.turn(raised("stuck"), raised("A", "warning"), raised("B"))
    assert line.titles == ["ACTION B", "WARNING A"]


def test_a_route_that_is_down_is_tried_every_minute_for_as_long_as_it_takes_even_if_the_clock_steps_back():
    line = Line()
    line.refuses = ""
    line.turn(raised(level="warning"))
    line.turn()
    for _ in range(100):
        line.turn(span=MINUTE)
    assert line.attempts == 101
    line.refuses = None
    line.turn(span=-1000 * MINUTE)
    assert line.titles == ["WARNING PZ1"]

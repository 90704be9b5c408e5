import itertools

from hypothesis import given
from hypothesis import strategies as st

from stream_bandit.limits import Limits
from stream_bandit.wire.pulls import Order
from stream_bandit_producers.gateway import arms as arms_module
from stream_bandit_producers.gateway import book as book_module
from stream_bandit_producers.gateway.arms import Arms
from stream_bandit_producers.gateway.book import Book, Source

SOURCE = Source(partition=0, offset=0, sent_at=0, expires_at=1000)


def order(arm, count):
    return Order(id=f"for-{arm}", arm=arm, count=count, payload={})


def book_of(counts, **limits):
    tags = itertools.count()
    book = Book(Limits(**limits), lambda: f"tag{next(tags)}")
    for arm, count in counts.items():
        book.add(order(arm, count), SOURCE)
    return book


def take(book, most=100, now=0, retired=()):
    taken = [book.take(now, retired) for _ in range(most)]
    return [f"{arm}{pull.seq}" for arm, _, pull in filter(None, taken)]


def test_orders_take_turns():
    assert take(book_of({"a": 3, "b": 1, "c": 2})) == ["a0", "b0", "c0", "a1", "c1", "a2"]


def test_a_repeated_order_is_not_started_afresh_while_open_or_once_served():
    book = book_of({"a": 3})
    assert take(book, 2) == ["a0", "a1"]
    book.add(order("a", 3), SOURCE)
    assert take(book) == ["a2"]
    book.add(order("a", 3), SOURCE)
    assert take(book) == []


def test_no_pull_starts_after_expiry_unless_a_repeat_extends_it():
    book = book_of({"a": 2, "b": 2})
    book.add(order("b", 2), Source(1, 0, 0, 2000))
    assert take(book, now=1001) == ["b0", "b1"]


def test_pulls_that_another_replica_served_are_skipped():
    book = book_of({"a": 5})
    book.note_served("for-b", 4)
    book.add(order("b", 5), SOURCE)
    assert take(book, 1) == ["a0"]
    book.note_served("for-a", 3)
    assert take(book) == ["b4", "a3", "a4"]
    assert [(r["order"], r["seq"], r["count"]) for r in book.drain()] == [
        ("for-a", 0, 1),
        ("for-b", 4, 1),
        ("for-a", 3, 2),
    ]


def test_an_order_that_comes_back_after_a_rebalance_goes_on_under_a_new_tag():
    book = book_of({"a": 3})
    first = book.take(0, ())[2]
    book.keep_only({1})
    assert take(book) == []
    book.add(order("a", 3), SOURCE)
    second = book.take(0, ())[2]
    assert second.seq == 1
    assert second.by != first.by


def test_an_arm_that_returns_before_gone_is_sent_keeps_its_order():
    book = book_of({"a": 2, "b": 1})
    assert take(book, retired={"a"}) == ["b0"]
    orphans = book.sweep(0, {"a"}, 0)
    book.report_gone(orphans, retired=())
    book.sweep(0, (), 0)
    assert orphans == ["for-a"]
    assert take(book) == ["a0", "a1"]
    assert not any("gone" in report for report in book.drain())


def test_a_commit_stops_at_the_first_record_with_an_open_order():
    book = book_of({})
    for offset, (arm, count) in enumerate({"a": 1, "b": 2, "c": 1, "d": 2}.items()):
        book.add(order(arm, count), Source(2, offset, 0, 1000))
    take(book, 4)
    assert book.first_offsets() == {2: 1}


def test_orders_beyond_the_limits_wait_until_there_is_room():
    for book in (book_of({"a": 1, "b": 1}, max_memory=1), book_of({"a": 1, "b": 1}, max_payload_bytes=5)):
        assert not book.add(order("c", 1), SOURCE)
        take(book, 1)
        assert book.add(order("c", 1), SOURCE)


def test_no_pull_is_handed_out_that_could_not_be_reported(monkeypatch):
    monkeypatch.setattr(book_module, "MAX_UNSENT", 2)
    book = book_of({"a": 1, "b": 1, "c": 1})
    assert take(book) == ["a0", "b0"]
    book.drain()
    assert take(book) == ["c0"]


STEPS = st.tuples(st.sampled_from(["add", "take", "take", "drain", "other", "revoke"]), st.integers(0, 3))


@given(st.lists(STEPS, max_size=80))
def test_each_pull_is_handed_out_at_most_once_and_reported_exactly_as_handed_out(steps):
    book, handed, reported = book_of({}), [], []
    for step, n in [*steps, ("drain", 0)]:
        if step == "add":
            book.add(order(str(n), 6), SOURCE)
        elif step == "take" and (taken := book.take(0, ())):
            handed.append(tuple(taken[2]))
        elif step == "other":
            book.note_served(f"for-{n}", n + 1)
        elif step == "revoke":
            book.keep_only(())
        elif step == "drain":
            reported += [(r["order"], r["seq"] + i, r["by"]) for r in book.drain() for i in range(r["count"])]
    assert sorted(reported) == sorted(handed)
    assert len({(order_id, seq) for order_id, seq, _ in handed}) == len(handed)
    assert all(seq < 6 for _, seq, _ in handed)


def test_a_long_catalogue_pushes_out_idle_payloads_and_old_retirements_only(monkeypatch):
    monkeypatch.setattr(arms_module, "MAX_RECENT_ARMS", 3)
    arms = Arms(Limits(max_retirements=2))
    arms.update("busy", b"new")
    for i in range(10):
        arms.update(f"idle{i}", b"new")
        arms.update(f"retired{i}", None)
        assert arms.payload("busy", b"old") == b"new"
    assert arms.payload("idle0", b"old") == b"old"
    assert list(arms.retired) == ["retired8", "retired9"]

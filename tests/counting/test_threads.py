"""What threads may and may not do with a source."""

import sqlite3

from helpers.training import (
    merges_of,
    train,
)


def test_an_iterator_is_advanced_only_by_the_thread_that_gave_it():
    rows = sqlite3.connect(":memory:").execute("select 'ab' union all select 'ab'")
    assert merges_of(train(text for (text,) in rows)) == [("a", "b")]

"""The HTTP reward producer: it turns an application's views into pulls, and its clicks into rewards.

`tokens`, `book`, `arms` and `desk` decide and do no I/O. `watcher`, `orders` and `writers` are the threads
that talk to Kafka. `guard` and `app` are the HTTP interface, and `server` starts them all.
"""

"""The HTTP reward producer: it turns an application's views into pulls, and its clicks into rewards.

`tokens`, `pulls`, `arms` and `decider` decide and do no I/O. `following` and `writers` talk to Kafka.
`checks` and `app` are the HTTP interface, and `server` starts them all.
"""

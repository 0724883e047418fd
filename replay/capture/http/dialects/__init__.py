"""One file for each model API: how to know its requests, read its replies, and edit one."""

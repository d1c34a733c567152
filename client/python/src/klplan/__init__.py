"""Arrays and data frames in, a policy that can be called out. The server does the mathematics."""

from klplan._client import Client, Model
from klplan._connection import Error
from klplan._policy import Answer, Answers, Policy

__all__ = ["Answer", "Answers", "Client", "Error", "Model", "Policy"]

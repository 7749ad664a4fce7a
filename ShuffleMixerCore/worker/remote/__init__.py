"""Running the panel's jobs on another computer, through the user's own ssh.

    panel - relay - ssh - host - worker

To the panel the relay is an ordinary worker, and to the worker the host is an ordinary panel.
"""

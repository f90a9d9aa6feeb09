"""The personalised DQN at work: which new item a request is given, and in which position."""

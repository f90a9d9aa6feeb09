"""Trains the personalised DQN, which decides whom the new-products programme boosts an item to."""

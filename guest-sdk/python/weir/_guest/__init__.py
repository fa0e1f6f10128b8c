"""The part of the SDK that exists only inside a component."""

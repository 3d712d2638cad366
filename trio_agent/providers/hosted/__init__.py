"""What the adapters of hosted services share: keys, errors, sockets, and audio in a stream."""

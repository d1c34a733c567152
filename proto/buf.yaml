version: v2
lint:
  use: [STANDARD, COMMENTS]
  # As in Google's API guidelines, calls return the resource itself.
  except: [RPC_REQUEST_RESPONSE_UNIQUE, RPC_REQUEST_STANDARD_NAME, RPC_RESPONSE_STANDARD_NAME]

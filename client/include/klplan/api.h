// Every call of the service, and the readers of CSV and YAML files. Link klplan::client.
#pragma once

#include "client/client.h"
#include "client/files/csv.h"
#include "client/files/yaml.h"

// `make test` runs this. `trimtab build` leaves out files that end in _test.c.
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "trimtab_testing.h"

int main(void) {
  tt_test_scaler *scaler = tt_test_new(&tt_exported_policy, "{\"goal\": 10}");
  tt_test_target *web = tt_test_add_target(scaler, "web");

  tt_test_set_metric(web, "ongoing_requests", 45);
  assert(tt_test_tick(scaler) == NULL);
  assert(web->target.desired == 5);

  tt_test_set_metric(web, "ongoing_requests", 10);
  assert(tt_test_tick(scaler) == NULL);
  assert(strcmp(web->proposal->reason, "cooling down") == 0);

  puts("ok");
}

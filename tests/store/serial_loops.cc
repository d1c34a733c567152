// ThreadSanitizer cannot observe the packaged oneTBB's synchronisation, so in these tests each
// solve runs its loops on its own thread.
#include <oneapi/tbb/global_control.h>

namespace klplan::testing {
namespace {

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): it must precede every test.
const tbb::global_control kSerialLoops(tbb::global_control::max_allowed_parallelism, 1);

}  // namespace
}  // namespace klplan::testing

// reaction_diffusion -stage start|restart|redo: the Gray-Scott equations in PETSc, with checkpoints in checkpoint.h5.
// A restart goes on from the last checkpoint; a redo goes back two, and overwrites them with another feed rate.

#include <petscdmda.h>
#include <petscts.h>
#include <petscviewerhdf5.h>

enum { kSide = 192, kStepsBetweenCheckpoints = 5, kCheckpointsPerRun = 2 };

typedef struct {
  PetscScalar u, v;
} Site;

static PetscErrorCode rates(DMDALocalInfo* grid, PetscReal time, void* state, void* result, void* feed_rate) {
  const PetscReal feed = *(PetscReal*)feed_rate;
  Site** x = (Site**)state;
  Site** rate = (Site**)result;
  (void)time;
  for (PetscInt j = grid->ys; j < grid->ys + grid->ym; ++j) {
    for (PetscInt i = grid->xs; i < grid->xs + grid->xm; ++i) {
      const Site here = x[j][i];
      const PetscScalar reaction = here.u * here.v * here.v;
      const PetscScalar spread_u = x[j][i - 1].u + x[j][i + 1].u + x[j - 1][i].u + x[j + 1][i].u - (4 * here.u);
      const PetscScalar spread_v = x[j][i - 1].v + x[j][i + 1].v + x[j - 1][i].v + x[j + 1][i].v - (4 * here.v);
      rate[j][i].u = (0.16 * spread_u) - reaction + (feed * (1 - here.u));
      rate[j][i].v = (0.08 * spread_v) + reaction - ((feed + 0.06) * here.v);
    }
  }
  return PETSC_SUCCESS;
}

static PetscErrorCode place_drops(DM mesh, Vec state) {
  DMDALocalInfo grid;
  Site** x = NULL;
  PetscFunctionBeginUser;
  PetscCall(DMDAGetLocalInfo(mesh, &grid));
  PetscCall(DMDAVecGetArray(mesh, state, (void*)&x));
  for (PetscInt j = grid.ys; j < grid.ys + grid.ym; ++j) {
    for (PetscInt i = grid.xs; i < grid.xs + grid.xm; ++i) {
      x[j][i] = i % 110 < 9 && j % 90 < 7 ? (Site){0.5, 0.25 + (1e-4 * (i + j))} : (Site){1, 0};
    }
  }
  PetscCall(DMDAVecRestoreArray(mesh, state, (void*)&x));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode save(PetscViewer viewer, Vec state, PetscInt checkpoint) {
  PetscReal norm = 0;
  PetscFunctionBeginUser;
  PetscCall(PetscViewerHDF5SetTimestep(viewer, checkpoint));
  PetscCall(VecView(state, viewer));
  PetscCall(PetscViewerHDF5WriteAttribute(viewer, "/", "last", PETSC_INT, &checkpoint));
  PetscCall(VecNorm(state, NORM_1, &norm));
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "checkpoint %" PetscInt_FMT ": %.6f\n", checkpoint, (double)norm));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode advance(DM mesh, Vec state, PetscReal feed) {
  TS stepper = NULL;
  PetscFunctionBeginUser;
  PetscCall(TSCreate(PETSC_COMM_WORLD, &stepper));
  PetscCall(TSSetDM(stepper, mesh));
  PetscCall(DMDATSSetRHSFunctionLocal(mesh, INSERT_VALUES, rates, &feed));
  PetscCall(TSSetType(stepper, TSEULER));
  PetscCall(TSSetTimeStep(stepper, 1));
  PetscCall(TSSetMaxSteps(stepper, kStepsBetweenCheckpoints));
  PetscCall(TSSetExactFinalTime(stepper, TS_EXACTFINALTIME_STEPOVER));
  PetscCall(TSSolve(stepper, state));
  PetscCall(TSDestroy(&stepper));
  PetscFunctionReturn(PETSC_SUCCESS);
}

int main(int argc, char** argv) {
  enum { kStart, kRestart, kRedo, kStages };
  const char* const stages[] = {"start", "restart", "redo"};
  PetscInt stage = kStart;
  PetscInt checkpoint = 0;
  DM mesh = NULL;
  Vec state = NULL;
  PetscViewer viewer = NULL;

  PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
  PetscCall(PetscOptionsGetEList(NULL, NULL, "-stage", stages, kStages, &stage, NULL));
  PetscCall(DMDACreate2d(PETSC_COMM_WORLD, DM_BOUNDARY_PERIODIC, DM_BOUNDARY_PERIODIC, DMDA_STENCIL_STAR, kSide, kSide,
                         PETSC_DECIDE, PETSC_DECIDE, 2, 1, NULL, NULL, &mesh));
  PetscCall(DMSetUp(mesh));
  PetscCall(DMCreateGlobalVector(mesh, &state));
  PetscCall(PetscObjectSetName((PetscObject)state, "state"));

  const PetscFileMode mode = stage == kStart ? FILE_MODE_WRITE : FILE_MODE_APPEND;
  PetscCall(PetscViewerHDF5Open(PETSC_COMM_WORLD, "checkpoint.h5", mode, &viewer));
  PetscCall(PetscViewerHDF5PushTimestepping(viewer));
  if (stage == kStart) {
    PetscCall(place_drops(mesh, state));
    PetscCall(save(viewer, state, checkpoint));
  } else {
    PetscCall(PetscViewerHDF5ReadAttribute(viewer, "/", "last", PETSC_INT, NULL, &checkpoint));
    checkpoint -= stage == kRedo ? kCheckpointsPerRun : 0;
    PetscCall(PetscViewerHDF5SetTimestep(viewer, checkpoint));
    PetscCall(VecLoad(state, viewer));
  }
  for (int count = 0; count < kCheckpointsPerRun; ++count) {
    PetscCall(advance(mesh, state, stage == kRedo ? 0.03 : 0.04));
    PetscCall(save(viewer, state, ++checkpoint));
  }

  PetscCall(PetscViewerHDF5PopTimestepping(viewer));
  PetscCall(PetscViewerDestroy(&viewer));
  PetscCall(VecDestroy(&state));
  PetscCall(DMDestroy(&mesh));
  PetscCall(PetscFinalize());
  return 0;
}

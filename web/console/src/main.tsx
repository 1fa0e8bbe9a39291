import { render } from "preact";
import { App } from "./App.tsx";

render(<App />, document.getElementById("root") as HTMLElement);
